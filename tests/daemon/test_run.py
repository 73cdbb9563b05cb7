"""The command keeps what it would have had without Tranche, and its partition lasts as long as it does."""

import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from daemon.steps import alive, configure, environment, hold, the_line
from support import gpu
from support.gpu import GiB
from support.tranche import BINARY, GUEST_LIBRARY, eventually, freeze

ONE = ("--memory", "1Gi")

# Prints each signal that it gets, and ends at SIGUSR2. `run` passes signals on in order, so a double would come first.
SIGNAL_ECHO = """
import signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2}
for number in wanted:
    signal.signal(number, print)
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(number.name, flush=True)
"""


def test_command_keeps_its_input_directory_environment_and_status(tranche, short_dir):
    script = 'read line; echo "$line $PWD $MINE $1"; echo aside >&2; exit 7'
    result = tranche.run(*ONE, command=["sh", "-c", script, "sh", "--"], input="in\n", cwd=short_dir, env={"MINE": "x"})
    assert (result.returncode, result.stdout, result.stderr) == (7, f"in {short_dir} x --\n", "aside\n")
    assert tranche.get("partitions") == []


def test_command_inherits_descriptors_and_signal_settings_and_nothing_more(tranche):
    def inherit():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})

    with open(os.devnull) as extra:
        options = {"preexec_fn": inherit, "pass_fds": [extra.fileno()]}
        for command in (["grep", "-E", "^(Sig(Blk|Ign)|Umask)", "/proc/self/status"], ["ls", "/proc/self/fd"]):
            bare = subprocess.run(command, capture_output=True, text=True, **options)
            assert tranche.run(*ONE, command=command, **options).stdout == bare.stdout


def test_script_without_an_interpreter_line_goes_to_the_shell(tranche, short_dir):
    (short_dir / "plain").write_text("echo ran")
    (short_dir / "plain").chmod(0o755)
    assert tranche.run(*ONE, command=[short_dir / "plain"]).stdout == "ran\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGPIPE])
def test_run_dies_by_the_signal_that_ended_its_command(tranche, number):
    def heed_sigint():
        """A shell starts its background jobs with SIGINT ignored, and these tests may be one."""
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    result = tranche.run(*ONE, command=["sh", "-c", f"kill -{int(number)} $$"], preexec_fn=heed_sigint)
    assert result.returncode == -number


def test_environment_adds_the_guest_last_and_drops_inherited_mps_limits(tranche, compile_c):
    theirs = compile_c("libtheirs.so", "int theirs;", "-shared")
    inherited = {"LD_PRELOAD": str(theirs), "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "5", "CUDA_MPS_CLIENT_PRIORITY": "1"}
    env = environment(tranche, *ONE, env=inherited)
    assert env["LD_PRELOAD"] == f"{theirs}:{GUEST_LIBRARY}"
    assert [name for name in env if name.startswith("CUDA_MPS_")] == ["CUDA_MPS_PIPE_DIRECTORY"]
    assert environment(tranche, *ONE, "--priority", "batch")["CUDA_MPS_CLIENT_PRIORITY"] == "1"


def test_guest_library_at_a_path_that_the_loader_would_split(tranche, short_dir):
    (short_dir / "a b:c").mkdir()
    library = shutil.copy(GUEST_LIBRARY, short_dir / "a b:c")
    agent = tranche.agent(*ONE, env={"TRANCHE_GUEST_LIBRARY": library})
    agent.call(gpu.start)
    assert agent.call(gpu.memory)["total"] == GiB


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_to_run_or_its_group_arrives_once(tranche, send, number):
    run = tranche.start(*ONE, command=[sys.executable, "-c", SIGNAL_ECHO], start_new_session=True)
    assert run.stdout.readline() == "ready\n"
    freeze(run.pid)  # so that a second copy could not merge with a first that is still pending
    send(run.pid, number)
    if send is os.killpg:
        assert run.stdout.readline() == f"{number.name}\n"
    run.send_signal(signal.SIGCONT)
    if send is os.kill:
        assert run.stdout.readline() == f"{number.name}\n"
    wait_until_taken(run.pid)
    run.send_signal(signal.SIGUSR2)
    assert (run.stdout.read(), run.wait()) == ("", 0)


def wait_until_taken(pid):
    def pending():
        with open(f"/proc/{pid}/status") as status:
            return next(int(line.split()[1], 16) for line in status if line.startswith("ShdPnd"))

    eventually(lambda: pending() == 0)


def test_ctrl_c_on_a_terminal_arrives_once(tranche):
    terminal, line = pty.openpty()
    argv = ["setsid", "--ctty", BINARY, "run", *ONE, "--", sys.executable, "-c", f"open('/dev/tty'){SIGNAL_ECHO}"]
    with subprocess.Popen(argv, env=tranche.env, stdin=line, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "ready\n"
        freeze(run.pid)
        os.write(terminal, b"\x03")
        assert run.stdout.readline() == "SIGINT\n"
        run.send_signal(signal.SIGCONT)
        wait_until_taken(run.pid)
        os.close(terminal)  # the hang-up goes to the session's leader alone, which is `run`
        assert run.stdout.readline() == "SIGHUP\n"
        run.send_signal(signal.SIGUSR2)
        assert (run.stdout.read(), run.wait()) == ("", 0)
    os.close(line)


def test_processes_that_outlast_the_command_are_stopped(tranche):
    configure(tranche, "stopGrace: 200ms")
    script = """
        sleep 600 >&- 2>&- & echo $!
        trap '' TERM
        env -i setsid sleep 600 >&- 2>&- & echo $!
    """
    result = tranche.run(*ONE, command=["sh", "-c", script])
    assert result.returncode == 0
    assert [alive(pid) for pid in result.stdout.split()] == [False, False]


def test_killing_run_ends_its_partition(tranche):
    run = tranche.start(*ONE, "--name", "job", command=["env", "-i", "sh", "-c", "sleep 600 & echo $$ $!; wait"])
    pids = run.stdout.readline().split()
    guest = tranche.agent_in("job")
    run.kill()
    eventually(lambda: not list(tranche.state_dir.glob("partitions/*")))
    assert [alive(pid) for pid in [*pids, guest.pid]] == [False] * 3
    assert tranche.get("partitions") == []


def test_exec_shares_the_cap_and_does_not_end_the_partition(tranche):
    owner = tranche.agent("--memory", "3Gi", "--name", "job")
    guest = tranche.agent_in("job")
    for agent in (owner, guest):
        agent.call(gpu.start)
    owner.call(gpu.alloc, GiB)
    assert guest.call(gpu.try_alloc, GiB) == gpu.OUT_OF_MEMORY
    assert guest.close() == 0
    assert tranche.cli("exec", "job", "--", "sh", "-c", "exit 3").returncode == 3
    assert owner.call(gpu.try_alloc, GiB) == 0


def test_partitions_do_not_nest(tranche):
    hold(tranche, *ONE, "--name", "outer")
    result = tranche.cli("exec", "outer", "--", BINARY, "run", "--memory", "9Gi", "--", "true")
    assert "tranche exec" in the_line(result, 125)
