"""Drives the `tranche` command as a user would."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

from support.agent import Agent

BUILD_DIR = Path(os.environ.get("TRANCHE_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
BINARY = BUILD_DIR / "bin" / "tranche"
GUEST_LIBRARY = BUILD_DIR / "lib" / "libtranche.so"
SIM_DIR = BUILD_DIR / "lib" / "tranche-sim"


def clean_env():
    unwanted = ("TRANCHE_", "CUDA_MPS_", "LD_PRELOAD")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}


def simulated_env(model, sim_dir):
    env = clean_env()
    env.pop("CUDA_VISIBLE_DEVICES", None)
    return env | {
        "TRANCHE_SIMULATE": model,
        "TRANCHE_SIM_DIR": str(sim_dir),
        "LD_LIBRARY_PATH": str(SIM_DIR),
        "PATH": f"{SIM_DIR}:{env['PATH']}",
        "CUDA_MPS_PIPE_DIRECTORY": str(Path(sim_dir) / "no-mps"),
    }


def eventually(condition, timeout=30):
    """Returns the first true value of `condition()`. The time-out only keeps a failing test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


def thread_states(pid):
    """Their letters in /proc, of which a process that has gone has none."""
    states = set()
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                states.add((thread / "stat").read_text().rpartition(")")[2].split()[0])
    return states


def freeze(pid):
    """SIGSTOP. A process's other threads run on until one of them has taken the signal, so this waits for all."""
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: thread_states(pid) <= set("TZX"))


def free_port():
    """Between the engines' ports and the kernel's, so that nothing takes it while the gateway is dead.

    Each worker has ports of its own.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(range(30000 + worker, 32768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))))
    random.SystemRandom().shuffle(ports)
    for port in ports:
        with socket.socket() as trial, contextlib.suppress(OSError):
            trial.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free for the gateway")


def processes_of(state_dir):
    """Every process that Tranche or a test starts for a daemon inherits its state directory."""
    marker = f"TRANCHE_STATE_DIR={state_dir}".encode()
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if marker in (entry / "environ").read_bytes().split(b"\0"):
                found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
        except OSError:
            continue
    return found


class Tranche:
    def __init__(self, state_dir, env):
        self.binary = BINARY
        self.state_dir = state_dir
        self.env = {"TRANCHE_SYSLOG": str(state_dir / "syslog.sock")} | env | {"TRANCHE_STATE_DIR": str(state_dir)}
        self._started = []
        self._agents = []

    def cli(self, *args, env=None, timeout=60, **options):
        command = [self.binary, *map(str, args)]
        return subprocess.run(
            command, env=self.env | (env or {}), timeout=timeout, capture_output=True, text=True, **options
        )

    def run(self, *flags, command, **options):
        return self.cli("run", *flags, "--", *command, **options)

    def start(self, *flags, command, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [self.binary, "run", *flags, "--", *map(str, command)]
        self._started.append(subprocess.Popen(argv, env=self.env | (env or {}), text=True, **(pipes | options)))
        return self._started[-1]

    def get(self, kind, *name):
        result = self.cli("get", kind, *name, "-o", "json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["items"]

    def status(self, name):
        return self.get("partitions", name)[0]["status"]

    def agent(self, *flags, env=None, prefix=()):
        """An agent that is the command of a new partition."""
        return self._agent([self.binary, "run", *flags, "--", *prefix], self.env | (env or {}))

    def agent_in(self, name, env=None, prefix=()):
        """An agent in an existing partition."""
        return self._agent([self.binary, "exec", name, "--", *prefix], self.env | (env or {}))

    def outsider(self, env=None):
        """An agent on the same GPUs that is in no partition."""
        model = self.env.get("TRANCHE_SIMULATE")
        return self._agent([], (simulated_env(model, self.state_dir / "sim") if model else clean_env()) | (env or {}))

    def _agent(self, prefix, env):
        self._agents.append(Agent.start(prefix, env))
        return self._agents[-1]

    def stop_started(self):
        for agent in reversed(self._agents):
            agent.close()
        for process in self._started:
            process.terminate()
            with process:
                process.wait(60)

    def shut_down(self):
        """Stops everything, and returns what should have gone and did not."""
        try:
            self.stop_started()
        finally:
            result = self.cli("shutdown")
        leaks = [f"shutdown failed: {result.stderr}"] if result.returncode != 0 else []
        deadline = time.monotonic() + 10
        while (left := processes_of(self.state_dir)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for pid, command in left.items():
            os.kill(pid, signal.SIGKILL)
            leaks.append(f"process {pid}: {command}")
        return leaks + [f"file {path}" for path in self.state_dir.rglob("ledger")]
