"""The daemon starts on demand, for anyone and anywhere, and may be killed at any time."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from daemon import steps
from daemon.steps import alive, daemon_pid, hold, reasons, the_line
from support import gpu
from support.gpu import GiB
from support.tranche import BINARY, BUILD_DIR, GUEST_LIBRARY, SIM_DIR, Tranche, eventually, processes_of

ONE = ("--memory", "1Gi")
NOBODY = 65534


def test_daemon_holds_nothing_of_its_first_caller(tranche, short_dir):
    with (short_dir / "callers").open("w") as file:
        env = {"CUDA_VISIBLE_DEVICES": "0", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "5"}
        run = hold(tranche, *ONE, env=env, pass_fds=[file.fileno()], cwd=short_dir)
    pid = daemon_pid(tranche)
    proc = Path(f"/proc/{pid}")

    assert int((proc / "stat").read_text().rpartition(")")[2].split()[1]) != run.pid
    assert os.getsid(pid) == pid
    assert (proc / "cwd").readlink() == Path("/")
    # It has pipes of its own while it asks MPS something.
    eventually(lambda: not any(re.search("callers|pipe:", os.path.realpath(fd)) for fd in (proc / "fd").iterdir()))
    assert [name for name in env if name.encode() in (proc / "environ").read_bytes()] == []
    assert "libcuda" not in (proc / "maps").read_text()
    assert tranche.state_dir.stat().st_mode & 0o777 == 0o700


def without_readings(status):
    """A daemon has none until it has watched for a while."""
    kept = {key: value for key, value in status.items() if not key.endswith("Percent")}
    return kept | ({"gpus": [without_readings(part) for part in status["gpus"]]} if "gpus" in status else {})


def test_new_daemon_adopts_the_living_and_drops_the_dead(tranche):
    agent = tranche.agent("--memory", "2Gi", "--compute-limit", "40%", "--name", "kept")
    agent.call(gpu.start)
    agent.call(gpu.alloc, GiB)
    orphaned = hold(tranche, *ONE, "--name", "orphaned")
    before, mps = tranche.status("kept"), steps.mps_pid(tranche)

    steps.kill(daemon_pid(tranche))
    orphaned.kill()
    assert agent.call(gpu.try_alloc, GiB) == gpu.OUT_OF_MEMORY

    assert without_readings(tranche.status("kept")) == without_readings(before) | {"refusals": 1}
    eventually(lambda: len(tranche.get("partitions")) == 1)
    assert not alive(orphaned.command_pid)
    assert reasons(tranche, "kept") == ["Admitted", "Adopted"]
    assert tranche.get("gpus")[0]["status"]["memoryOutsideBytes"] == 0
    tranche.agent_in("kept").call(gpu.init)
    assert (steps.mps_pid(tranche), alive(mps)) == (mps, True)


def test_run_cleans_up_after_itself_when_the_daemon_has_died(tranche):
    run = hold(tranche, *ONE)
    steps.kill(daemon_pid(tranche))
    run.stdin.close()
    assert (run.wait(), run.stderr.read()) == (0, "")
    assert list(tranche.state_dir.glob("partitions/*")) == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_shutdown_ends_what_a_dead_daemon_left(tranche, number):
    run = hold(tranche, *ONE)
    steps.kill(daemon_pid(tranche), number)
    assert alive(run.command_pid)
    assert tranche.cli("shutdown", env={"TRANCHE_SIMULATE": ""}).returncode == 0
    assert run.wait() == -signal.SIGTERM
    assert processes_of(tranche.state_dir) == {}


def test_daemon_started_from_inside_a_partition_is_not_part_of_it(make_tranche):
    tranche = make_tranche(simulate="h100x2")
    run = tranche.start(*ONE, command=["sh", "-c", 'echo ready; read go; "$0" get gpus', BINARY])
    run.stdout.readline()
    steps.kill(daemon_pid(tranche))
    output, errors = run.communicate("go\n")
    assert (run.returncode, errors, output.count("H100")) == (0, "", 2)
    assert "libtranche" not in Path(f"/proc/{daemon_pid(tranche)}/maps").read_text()
    assert (tranche.state_dir / "daemon.log").read_text().count("serving") == 2


def test_one_daemon_serves_a_directory(tranche):
    tranche.get("gpus")
    line = the_line(tranche.cli("serve"), 1)
    assert "already serves" in line and f"`kill {daemon_pid(tranche)}`" in line


def test_simulation_must_be_agreed_on(tranche):
    assert tranche.cli("--simulate", "get", "partitions", env={"TRANCHE_SIMULATE": ""}).returncode == 0
    assert "asks for real GPUs" in the_line(tranche.run(*ONE, command=["true"], env={"TRANCHE_SIMULATE": ""}), 125)
    steps.kill(daemon_pid(tranche))
    assert 'uses the simulated GPU "h100"' in the_line(tranche.cli("get", "gpus", "--simulate", "l4"), 1)
    assert tranche.cli("shutdown").returncode == 0
    assert "L4" in tranche.cli("get", "gpus", "--simulate", "l4").stdout


def test_state_directory_that_others_can_write_to_is_refused(tranche):
    tranche.state_dir.mkdir()
    tranche.state_dir.chmod(0o777)
    assert "other accounts can write" in the_line(tranche.cli("get", "gpus"), 1)
    assert list(tranche.state_dir.iterdir()) == []


def test_long_state_path_with_spaces(tranche, short_dir):
    deep = Tranche(short_dir / ("a b " * 30) / "state", tranche.env)
    try:
        agent = deep.agent(*ONE, "--isolation", "mps")
        agent.call(gpu.start)
        assert agent.call(gpu.memory)["total"] == GiB
        pipes = Path(steps.environment(deep, *ONE)["CUDA_MPS_PIPE_DIRECTORY"])
        assert len(str(pipes / "control_privileged")) < 108
    finally:
        assert deep.shut_down() == []
    assert not pipes.parent.exists()


def test_doctor_passes_on_a_working_machine(tranche):
    result = tranche.cli("doctor")
    assert result.returncode == 0
    for says in ("15 groups of 8 SMs, and 12 over", "a client attached", "simulated"):
        assert says in result.stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be someone else; every other test now runs without it")
def test_everything_works_without_root(tranche, short_dir):
    short_dir.chmod(0o755)
    install = short_dir / "my install"
    shutil.copytree(SIM_DIR, install / SIM_DIR.relative_to(BUILD_DIR))
    (install / "bin").mkdir()
    for path in (BINARY, GUEST_LIBRARY):
        shutil.copy(path, install / path.relative_to(BUILD_DIR))
    tranche.state_dir.mkdir()
    os.chown(tranche.state_dir, NOBODY, NOBODY)
    options = {"env": tranche.env, "user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/", "text": True}
    program = install / "bin" / "tranche"

    def cli(*words):
        return subprocess.check_output([program, *words], **options)

    limited = ["run", *ONE, "--compute-limit", "40%", "--isolation", "mps", "--name", "job", "--"]
    script = 'test -w "$TRANCHE_PARTITION_DIR/grant" || echo read-only; exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    try:
        with subprocess.Popen([program, *limited, "sh", "-c", script], **pipes, **options) as run:
            assert run.stdout.readline() == "read-only\n"
            steps.kill(daemon_pid(tranche))
            assert "Running" in cli("get", "partitions", "job")
            assert "not a directory of this account's" in the_line(tranche.cli("get", "gpus"), 1)
        assert run.returncode == 0
    finally:
        cli("shutdown")
