"""What the pieces about suspension share: a daemon, timed swaps, NVML's readings and a partition full of ballast."""

import json
import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import api
from benchmarks.harness.arms import Arm, Native, Partition
from benchmarks.harness.bench import Bench, Count
from benchmarks.harness.daemon import SIMULATED_MODEL, TrancheDaemon, tranche_daemon
from benchmarks.harness.process import BenchmarkError, wait_until
from benchmarks.harness.worker import Message, Worker

MIB = 1 << 20
UNDER_MPS = ("--isolation", "mps")
# Ten times the longest swap that would meet a target.
SWAP_TIMEOUT_S = 30

BALLAST_MIB = Count("swap-mib", "the memory that `swap` and `neighbour` move", 16 << 10, 64)
BLOCK_MIB = Count("block-mib", "the size of each allocation in it", 64, 16)
PINNED_GIB = Count("pinned-gib", "the daemon's suspendPinned in the pieces that suspend; 0 is none", 0, 0, least=0)


def swap_daemon(
    bench: Bench, port: int | None = None, config: Mapping[str, str] | None = None
) -> AbstractContextManager[TrancheDaemon]:
    # The speed of a suspend depends on both.
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    bench.raw["huge_pages"] = huge_pages.read_text().strip() if huge_pages.exists() else None
    bench.raw["host_memory"] = Path("/proc/meminfo").read_text().splitlines()[:3]
    variables = {"TRANCHE_SIMULATE": SIMULATED_MODEL} if bench.simulated else {}
    pinned = {"suspendPinned": f"{gib}Gi"} if (gib := bench.count(PINNED_GIB)) else {}
    return tranche_daemon(bench.tranche, bench.logs, port, {**(config or {}), **pinned}, **variables)


@dataclass
class Swap:
    """Times are from the API's call to its reply."""

    moved_bytes: int
    out_s: float
    in_s: float = math.nan
    pinning_s: float = 0  # from the suspend's reply, while it stayed suspended for that


def _order(daemon: TrancheDaemon, name: str, verb: str) -> api.Reply:
    try:
        return api.request(daemon.state / "api.sock", "POST", f"/partitions/{name}/{verb}", None, SWAP_TIMEOUT_S)
    except TimeoutError:
        status = daemon.statuses().get(name)
        raise BenchmarkError(f"the {verb} of {name} got no reply in {SWAP_TIMEOUT_S} s; it has {status}") from None


def _await_pinning(daemon: TrancheDaemon, name: str, size: int) -> float:
    began_at = time.monotonic()
    wait_until(lambda: daemon.statuses()[name]["pinnedBytes"] >= size, f"the copy of {name} to be pinned")
    return time.monotonic() - began_at


@contextmanager
def suspended(bench: Bench, daemon: TrancheDaemon, name: str) -> Iterator[Swap]:
    """Resumes on every way out, since a suspended worker can't drain the GPU and exit."""
    try:
        reply = _order(daemon, name, "suspend")
        status = json.loads(reply.body)["status"]
        swap = Swap(status["suspension"]["hostBytes"], reply.elapsed_ms / 1e3)
        if bench.count(PINNED_GIB) and status["pinnedBytes"] < swap.moved_bytes:
            swap.pinning_s = _await_pinning(daemon, name, swap.moved_bytes)
        yield swap
    finally:
        in_s = _order(daemon, name, "resume").elapsed_ms / 1e3
    swap.in_s = in_s


def swap_ballast(bench: Bench, daemon: TrancheDaemon, name: str) -> Swap:
    least_bytes = bench.count(BALLAST_MIB) * MIB
    with suspended(bench, daemon, name) as swap:
        if swap.moved_bytes < least_bytes:
            raise BenchmarkError(f"the suspend of {name} moved only {swap.moved_bytes} of {least_bytes} bytes")
    return swap


def ballast_partition(bench: Bench, daemon: TrancheDaemon) -> tuple[Arm, Sequence[str]]:
    mib = bench.count(BALLAST_MIB)
    arm = Partition(daemon, math.ceil(mib / 1024) + 1, UNDER_MPS)
    return arm, bench.tenant("ballast", str(mib), str(bench.count(BLOCK_MIB)))


class Gauge:
    """Any thread may read it."""

    def __init__(self, worker: Worker, card: Message) -> None:
        self.card = card
        self._worker = worker
        self._lock = threading.Lock()

    def read(self) -> Message:
        with self._lock:
            return self._worker.ask()

    def mib_of(self, pid: int) -> float:
        processes = dict(self.read()["processes"])
        if pid not in processes:
            raise BenchmarkError(f"NVML gives no memory for process {pid}, only {processes}")
        return float(processes[pid] / MIB)


@contextmanager
def nvml_gauge(bench: Bench, daemon: TrancheDaemon) -> Iterator[Gauge]:
    """It samples the card's peak from its first reading on."""
    with bench.workers({"gauge": (Native(daemon), bench.tenant("gauge"))}) as workers:
        yield Gauge(workers["gauge"], workers["gauge"].announcement)
