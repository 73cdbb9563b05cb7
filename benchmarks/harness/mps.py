"""A private MPS daemon, for the baselines."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness.process import BenchmarkError, has_ended, output_of, tail, wait_until

CONTROL = "nvidia-cuda-mps-control"


class MpsDaemon:
    def __init__(self, directory: Path) -> None:
        self.env = os.environ | {"CUDA_MPS_PIPE_DIRECTORY": str(directory), "CUDA_MPS_LOG_DIRECTORY": str(directory)}

    def answers(self) -> bool:
        try:
            self.server_pids()
        except BenchmarkError:
            return False
        return True

    def server_pids(self) -> list[int]:
        return self._pids("get_server_list")

    def client_pids(self) -> list[int]:
        return [client for server in self.server_pids() for client in self._pids(f"get_client_list {server}")]

    def quit(self) -> None:
        try:
            servers = self.server_pids()
        finally:
            self._ask("quit")
        wait_until(lambda: all(map(has_ended, servers)), "the MPS server to end")

    def _ask(self, request: str) -> str:
        return output_of([CONTROL], self.env, stdin=f"{request}\n", timeout_s=30)

    def _pids(self, request: str) -> list[int]:
        return [int(line) for line in self._ask(request).splitlines() if line.strip().isdigit()]


@contextmanager
def mps_daemon(logs: Path) -> Iterator[MpsDaemon]:
    """Don't overlap this with a Tranche daemon, which may have an MPS server of its own on the card."""
    if shutil.which(CONTROL) is None:
        raise BenchmarkError(f"the MPS baseline needs {CONTROL}, which is not on the PATH")
    # Under /tmp whatever TMPDIR says, because the path of a socket must be short.
    with tempfile.TemporaryDirectory(prefix="mps-", dir="/tmp", ignore_cleanup_errors=True) as name:
        directory = Path(name)
        daemon = MpsDaemon(directory)
        start_log = directory / "start.log"
        # A file, since the daemon would hold a pipe open.
        with start_log.open("wb") as log:
            start = subprocess.run(
                [CONTROL, "-d"], env=daemon.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=30
            )
        if start.returncode != 0:
            raise BenchmarkError(f"{CONTROL} -d ended with status {start.returncode}:\n{tail(start_log)}")
        try:
            wait_until(daemon.answers, "the MPS daemon to answer", timeout_s=10)
            yield daemon
        finally:
            for log_file in directory.glob("*.log"):
                shutil.copy(log_file, logs / f"{directory.name}-{log_file.name}")
            daemon.quit()
