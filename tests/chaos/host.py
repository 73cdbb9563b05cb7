"""One daemon's machine as the chaos sees it from outside: its commands, its processes and its disk."""

import contextlib
import errno
import json
import os
import re
import signal
import subprocess
from pathlib import Path

from chaos.invariants import require
from daemon.steps import alive
from support.tranche import BINARY, eventually, free_port, processes_of

# Only keeps a failing run from hanging. It outlasts the minute after which a failed start of MPS is tried again.
PATIENCE_S = 150
FILLER = "filler"
ROLES = {"serve": "daemon", "gateway": "gateway", "shim": "MPS shim", "engine-shim": "shim", "run": "keeper"}


def status_of(pid):
    return dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def parent_of(pid):
    try:
        return int(status_of(pid)["PPid"])
    except OSError:
        return None


def resources_of(pid):
    return {"descriptors": len(os.listdir(f"/proc/{pid}/fd")), "threads": int(status_of(pid)["Threads"])}


def memory_of(pid):
    """The KiB of the RSS that are the process's own, and those that its swaps have left.

    Mapped files are the page cache's to give and take. What is kept from children is the simulated card's memory, or
    if it is also kept from core dumps, a swap's pinned slots and copies.
    """
    mappings = re.findall(
        r"^Anonymous: +(\d+) kB$.*?^VmFlags:([^\n]*)", Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S
    )
    sizes = [(int(kib), set(flags.split())) for kib, flags in mappings]
    return sum(kib for kib, flags in sizes if "dc" not in flags), sum(
        kib for kib, flags in sizes if {"dc", "dd"} <= flags
    )


class Host:
    def __init__(self, tranche, scratch):
        self.tranche, self.scratch = tranche, scratch
        self.state_dir = tranche.state_dir
        self.port = free_port()
        self.disk_is_full = False
        self._first_daemon = None

    def serve(self, config):
        """Later daemons are started by whichever verb comes next, as they would be for a user."""
        (self.state_dir / "config.yaml").write_text(json.dumps(config))
        self._first_daemon = self.start("serve", "--listen", f"127.0.0.1:{self.port}", log="serve")
        eventually(lambda: "listening" in self.log("serve") or self._first_daemon.poll() is not None, PATIENCE_S)
        require(self._first_daemon.poll() is None, f"the daemon does not start: {self.log('serve')}")

    def start(self, *arguments, log):
        with (self.scratch / f"{log}.log").open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.Popen([BINARY, *map(str, arguments)], env=self.tranche.env, **streams)

    def log(self, name):
        return (self.scratch / f"{name}.log").read_text().strip()

    def cli(self, *arguments):
        return self.tranche.cli(*arguments, timeout=PATIENCE_S)

    def output(self, *arguments):
        result = self.cli(*arguments)
        require(result.returncode == 0, f"`tranche {' '.join(arguments)}` failed: {result.stdout}{result.stderr}")
        return result.stdout

    def get(self, kind):
        return json.loads(self.output("get", kind, "-o", "json"))["items"]

    def shut_down(self):
        leaks = self.tranche.shut_down()
        if self._first_daemon:
            self._first_daemon.wait(PATIENCE_S)
        return leaks

    def processes(self):
        """The role of each process of this state directory."""
        roles = {}
        for pid, command in processes_of(self.state_dir).items():
            program, verb, *_ = *command.split(), "", ""
            is_ours = Path(program).name == BINARY.name
            roles[pid] = ROLES.get(verb, "verb") if is_ours else "MPS" if "cuda-mps" in program else "tenant"
        # The simulated server is a fork of its control daemon, and has the same command line.
        of_mps = {pid for pid, role in roles.items() if role == "MPS"}
        return roles | {pid: "MPS server" if parent_of(pid) in of_mps else "MPS control" for pid in of_mps}

    def find(self, role):
        """The oldest, since a child has its parent's role until it runs its own program."""
        roles = self.processes()
        return next((pid for pid, own in roles.items() if own == role != roles.get(parent_of(pid))), None)

    def kill(self, pid):
        """Only ever a process of this state directory, even if the PID has just been reused."""
        with contextlib.suppress(ProcessLookupError, FileNotFoundError), contextlib.ExitStack() as stack:
            handle = os.pidfd_open(pid)
            stack.callback(os.close, handle)
            marker = f"TRANCHE_STATE_DIR={self.state_dir}".encode()
            if marker in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                eventually(lambda: not alive(pid), PATIENCE_S)

    def files(self):
        """The size of each file in the state directory. The simulated card is only linked from there."""
        sizes = {}
        for directory, _, names in os.walk(self.state_dir):
            for path in (Path(directory, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    sizes[str(path.relative_to(self.state_dir))] = path.lstat().st_size
        return sizes

    def fill_disk(self):
        assert self.state_dir.is_mount(), "only a file system of the test's own may be filled"
        self.disk_is_full = True
        with (self.state_dir / FILLER).open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free_disk(self):
        (self.state_dir / FILLER).unlink(missing_ok=True)
        self.disk_is_full = False
