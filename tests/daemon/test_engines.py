"""The daemon keeps an engine running."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest

from daemon.steps import alive, daemon_pid, kill, reasons, the_line
from support import gpu
from support.engines import ask, engine, in_state, log, make_exit, ready
from support.manifests import applied, apply, partition, states
from support.tranche import BINARY, eventually


def shell(name, script, **settings):
    return partition(name, "1Gi", engine={"command": ["sh", "-c", script]} | settings)


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_engine_is_capped_and_has_a_port_and_an_environment_of_its_own(make_tranche, short_dir):
    tranche = make_tranche(env={"DAEMONS_SECRET": "1"})
    (short_dir / "env").write_bytes(
        b'\xef\xbb\xbf# note\r\nexport A="x y" # why\r\n\r\nB=file\r\nC=a=b#c\r\nD= # fill in'
    )
    env = {"B": "manifest", "URL": "http://localhost:${PORT}/"}
    manifest = engine("chat", env=env, envFile=str(short_dir / "env"), workingDir=str(short_dir))
    assert "Starting on GPU 0" in applied(tranche, manifest, engine("other"))
    status = ready(tranche, "chat")

    facts = ask(status, "/allocate/2048")
    assert (facts["allocated"], facts["pid"], facts["cwd"]) == (gpu.OUT_OF_MEMORY, status["pid"], str(short_dir))
    port = status["port"]
    expected = {
        "A": "x y",
        "B": "manifest",
        "C": "a=b#c",
        "D": "",
        "URL": f"http://localhost:{port}/",
        "PORT": str(port),
    }
    assert expected.items() <= facts["env"].items()
    assert "DAEMONS_SECRET" not in facts["env"]
    assert ready(tranche, "other")["port"] != port
    assert tranche.status("chat")["processes"] == 1
    assert "unchanged" in applied(tranche, manifest)
    assert ready(tranche, "chat") == status


def test_values_of_the_environment_reach_no_record_or_command_line(tranche):
    applied(tranche, engine("chat", env={"KEY": "first-secret"}))
    ready(tranche, "chat")
    said = applied(tranche, engine("chat", env={"KEY": "second-secret"}))
    assert "engine.env.KEY: changed" in said
    status = ready(tranche, "chat")
    said += tranche.cli("audit", "-o", "json").stdout + tranche.cli("get", "events").stdout + log(tranche, "chat")
    said += (tranche.state_dir / "daemon.log").read_text()
    said += "".join(Path(f"/proc/{parent_of(status['pid'])}/{file}").read_text() for file in ("cmdline", "environ"))
    assert "secret" not in said


def test_it_is_running_only_while_it_is_ready(tranche, short_dir):
    (short_dir / "unready").touch()
    applied(tranche, engine("chat", env={"CONTROL": str(short_dir)}))
    in_state(tranche, "chat", "Starting", lambda status: "/health answers 503" in status["reason"])
    (short_dir / "unready").unlink()
    pid = ready(tranche, "chat")["pid"]
    (short_dir / "unready").touch()
    assert in_state(tranche, "chat", "Starting")["engine"]["pid"] == pid
    assert "EngineUnready" in reasons(tranche, "chat")


def test_one_that_is_not_ready_in_time_is_stopped(tranche):
    applied(tranche, shell("chat", "echo $$; exec sleep 600", ready="/health", startTimeout="1s"))
    # On a busy machine, a run's second may be over before it has said anything or been asked.
    pid = eventually(lambda: re.search(r"^(\d+)\n", log(tranche, "chat"), re.M))[1]
    cause = "was not ready within 1s: nothing listens at"
    in_state(tranche, "chat", "Failed", lambda status: cause in status["reason"] and not status["engine"]["pid"])
    assert not alive(pid)


def test_crash_restarts_it_on_the_same_port_with_a_growing_back_off(tranche):
    applied(tranche, engine("chat"))
    first = ready(tranche, "chat")
    for restarts in range(2):
        make_exit(ready(tranche, "chat", restarts), 3)
    in_state(tranche, "chat", "Failed", lambda status: status["reason"].endswith("after 2s"))
    third = ready(tranche, "chat", 2)
    events = [event["status"] for event in tranche.get("events", "chat")]
    failures, starts = (
        [datetime.fromisoformat(event["time"]) for event in events if event["reason"] == reason]
        for reason in ("EngineFailed", "EngineStarted")
    )
    for pause, failed, started in zip([1, 2], failures, starts[1:], strict=True):
        assert (started - failed).total_seconds() >= pause
    assert (third["port"], third["lastExit"]) == (first["port"], "exited with status 3")
    assert log(tranche, "chat").count("serving") == 3


def test_restart_policies(tranche):
    cases = {"done": ("on-failure", 0), "broken": ("never", 1), "again": ("always", 0)}
    applied(tranche, *(shell(name, f"exit {code}", restart=policy) for name, (policy, code) in cases.items()))
    eventually(lambda: tranche.status("again")["engine"]["restarts"] >= 1)
    eventually(lambda: all(tranche.status(name)["engine"]["lastExit"] for name in ("done", "broken")))
    assert "EngineFailed" in reasons(tranche, "broken")
    kill(daemon_pid(tranche))
    before = tranche.status("again")["engine"]["restarts"]
    eventually(lambda: tranche.status("again")["engine"]["restarts"] > before)
    for name, state in {"done": "Stopped", "broken": "Failed"}.items():
        assert in_state(tranche, name, state)["engine"]["restarts"] == 0
    assert reasons(tranche, "broken").count("EngineFailed") == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": ["no-such-program"]}, "command not found"),
        ({"workingDir": "/no/such"}, "cannot enter its workingDir"),
        ({"envFile": "/no/such"}, "cannot read its envFile /no/such"),
        ({"envFile": "/dev/zero"}, "is not a regular file"),
        ({"envFile": "/etc/passwd"}, 'line 1 of its envFile "/etc/passwd": expected NAME=VALUE'),
    ],
)
def test_failure_to_start_names_its_cause(tranche, settings, cause):
    applied(tranche, engine("chat", restart="never", **settings))
    assert cause in in_state(tranche, "chat", "Failed")["reason"]
    assert cause in log(tranche, "chat")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "vllm serve"}, "spec.engine.command: expected a list"),
        ({"command": []}, "names no program"),
        ({"redy": "/health"}, 'the nearest valid one here is "ready"'),
        ({"ready": "/a b\r\nX: y"}, "is not an HTTP path"),
        ({"restart": "sometimes"}, "is not one of on-failure, always, never"),
        ({"env": {"PORT": "80"}}, "PORT is Tranche's to set"),
        ({"env": {"A=B": "1"}}, "a variable's name has only"),
        ({"env": {"A": None}}, "it has no value"),
        ({"env": {"A": "x" * 70_000}}, "over 64 KiB"),
        ({"envFile": "relative.env"}, "is not a full path"),
        ({"drainTimeout": "11m"}, "from 0s to 10m"),
    ],
)
def test_bad_engine_is_refused_with_its_place(tranche, settings, cause):
    line = the_line(apply(tranche, engine("chat", **settings)), 2)
    assert cause in line
    assert "standard input:" in line


def test_delete_drains_it_with_one_signal_even_across_a_killed_daemon(tranche, short_dir):
    applied(tranche, engine("chat", env={"CONTROL": str(short_dir)}))
    status = ready(tranche, "chat")
    (short_dir / "hold").touch()
    with ThreadPoolExecutor() as pool:
        request = pool.submit(ask, status, "/slow")
        eventually(lambda: "slow request" in log(tranche, "chat"))
        pool.submit(tranche.cli, "delete", "chat")
        eventually(lambda: "draining" in log(tranche, "chat"))
        kill(daemon_pid(tranche))
        in_state(tranche, "chat", "Stopping")
        with next((tranche.state_dir / "logs").glob("*/*.log")).open() as output:
            (short_dir / "hold").unlink()
            assert request.result()["pid"] == status["pid"]
            eventually(lambda: states(tranche) == {})
            said = output.read()
    assert (said.count("draining"), "exited with status 0" in said) == (1, True)
    assert list((tranche.state_dir / "logs").iterdir()) == []


def test_one_that_ignores_its_drain_is_killed_with_its_workers(tranche):
    script = "trap '' TERM; (setsid env -i sleep 600 & echo $!); echo $$; sleep 600"
    applied(tranche, shell("chat", script, drainTimeout="200ms"))
    pids = eventually(lambda: len(lines := log(tranche, "chat").splitlines()) == 3 and lines[1:])
    assert tranche.cli("delete", "chat").returncode == 0
    assert not any(alive(int(pid)) for pid in pids)


def test_restart_ends_its_leftovers_and_spares_an_exec(tranche):
    applied(tranche, shell("chat", "sleep 600 & echo $!; wait"))
    main = ready(tranche, "chat")["pid"]
    worker = int(eventually(lambda: log(tranche, "chat").splitlines()[1:])[0])
    guest = tranche.agent_in("chat")
    kill(main)
    assert ready(tranche, "chat", 1)["lastExit"] == "was ended by signal 9"
    assert (alive(worker), alive(guest.pid)) == (False, True)


def test_engine_whose_shim_is_killed_is_replaced_and_not_doubled(tranche):
    applied(tranche, engine("chat"))
    first = ready(tranche, "chat")
    kill(parent_of(first["pid"]))
    assert ready(tranche, "chat", 1)["lastExit"] == "lost its shim"
    assert not alive(first["pid"])


def test_it_outlives_the_daemon_and_starts_again_after_a_shutdown(tranche):
    applied(tranche, engine("chat"))
    first = ready(tranche, "chat")
    for number in (signal.SIGKILL, signal.SIGTERM):
        kill(daemon_pid(tranche), number)
        assert ask(first)["pid"] == first["pid"]
        assert tranche.status("chat")["engine"] == first
    assert tranche.cli("shutdown").returncode == 0
    assert not alive(first["pid"])
    assert ready(tranche, "chat")["pid"] != first["pid"]
    assert log(tranche, "chat").count("serving") == 2


def test_engine_can_be_added_and_removed(tranche):
    applied(tranche, partition("chat", "2Gi"))
    assert len(list((tranche.state_dir / "cdi").iterdir())) == 1
    assert "has no engine" in the_line(tranche.cli("logs", "chat"), 1)
    applied(tranche, engine("chat"))
    pid = ready(tranche, "chat")["pid"]
    assert list((tranche.state_dir / "cdi").iterdir()) == []
    applied(tranche, partition("chat", "2Gi"))
    eventually(lambda: not alive(pid))
    in_state(tranche, "chat", "Running", lambda status: status["engine"] is None)
    assert len(list((tranche.state_dir / "cdi").iterdir())) == 1


def test_engine_that_is_removed_and_added_again_starts_afresh(tranche):
    failing = shell("chat", "echo ran; exit 3", restart="never")
    for runs in (1, 2):
        applied(tranche, failing)
        in_state(tranche, "chat", "Failed", lambda status: status["engine"]["lastExit"])
        assert log(tranche, "chat").count("ran\n") == runs
        applied(tranche, partition("chat", "1Gi"))


def test_log_is_bounded_and_keeps_its_end(tranche):
    applied(tranche, shell("chat", "seq 5000000", restart="never"))
    in_state(tranche, "chat", "Stopped")
    assert sum(file.stat().st_size for file in (tranche.state_dir / "logs").glob("*/*")) <= 24 << 20
    numbers = log(tranche, "chat").splitlines()[1:-1]
    assert len(numbers) > 2_000_000
    assert numbers == [str(number) for number in range(5_000_001 - len(numbers), 5_000_001)]
    assert log(tranche, "chat", "--tail", "3").splitlines()[:2] == ["4999999", "5000000"]


def test_following_a_log_outlasts_the_daemon_and_ends_with_the_partition(tranche):
    applied(tranche, engine("chat"))
    status = ready(tranche, "chat")
    command = [BINARY, "logs", "chat", "-f", "--tail", "1"]
    with subprocess.Popen(command, env=tranche.env, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "serving\n"
        kill(daemon_pid(tranche))
        ask(status, "/slow")
        tranche.get("partitions")
        assert follower.stdout.readline() == "slow request\n"
        tranche.cli("delete", "chat")
        assert follower.wait(60) == 0


def test_log_cannot_drive_a_terminal(tranche):
    applied(tranche, shell("chat", r"printf '\033[31mred\033]0;title\007\n'", restart="never"))
    in_state(tranche, "chat", "Stopped")
    ours, theirs = os.openpty()
    subprocess.run([BINARY, "logs", "chat", "--tail", "2"], env=tranche.env, stdout=theirs, check=True)
    assert os.read(ours, 4096).startswith(b"\x1b[31mred\\x1b]0;title\\x07")
    os.close(ours), os.close(theirs)


def test_examples_are_valid(make_tranche):
    tranche, examples = make_tranche(), sorted((Path(__file__).parents[2] / "examples" / "engines").glob("*.yaml"))
    assert len(examples) == 3
    for example in examples:
        result = tranche.cli("apply", "-f", example, "--dry-run")
        assert "created: Starting on GPU 0" in result.stdout, result.stderr
