"""What the daemon's tests do and ask again and again."""

import os
import signal
from pathlib import Path

from support import gpu
from support.tranche import eventually, thread_states

HOUR_NS = 3600 * 10**9


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


def daemon_pid(tranche):
    return int((tranche.state_dir / "daemon.pid").read_text())


def kill(pid, number=signal.SIGKILL):
    """A process keeps its locks and sockets until its last thread has gone, which may be after its first."""
    os.kill(pid, number)
    eventually(lambda: thread_states(pid) <= set("ZX"))


def configure(tranche, yaml):
    """For the daemon that starts next."""
    tranche.state_dir.mkdir(mode=0o700, exist_ok=True)
    (tranche.state_dir / "config.yaml").write_text(yaml)


def hold(tranche, *flags, **options):
    """Starts a partition whose command only waits, and returns its `run` once the command has started."""
    process = tranche.start(*flags, command=["sh", "-c", "echo $$; exec cat"], **options)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    process.command_pid = int(line)
    return process


def environment(tranche, *flags, **options):
    result = tranche.run(*flags, command=["env", "-0"], **options)
    assert result.returncode == 0, result.stderr
    return dict(entry.split("=", 1) for entry in result.stdout.split("\0") if entry)


def directory_of(tranche, name):
    return tranche.state_dir / "partitions" / tranche.get("partitions", name)[0]["metadata"]["uid"]


def pass_for_an_older_guest(tranche, name):
    """Clears the word that such a guest leaves alone. A daemon that had seen it set would take that for damage."""
    path = directory_of(tranche, name) / "ledger"
    kill(daemon_pid(tranche))
    with path.open("r+b") as ledger:
        os.pwrite(ledger.fileno(), bytes(4), 512 + 28)


def reasons(tranche, *name):
    return [event["status"]["reason"] for event in tranche.get("events", *name)]


def mps_log(tranche):
    return (tranche.state_dir / "mps" / "server.log").read_text()


def mps_pid(tranche):
    return int((tranche.state_dir / "mps" / "child").read_text().split()[0])


def the_line(result, status):
    """Checks that a command failed with `status` and one line, and returns the line."""
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("tranche: ")
    return line


def get_busy():
    """In an agent: leaves a kernel running."""
    gpu.start()
    gpu.launch("spin", gpu.new_stream(), HOUR_NS)


def ignore_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
