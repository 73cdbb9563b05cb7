"""Two tenants that want the same card, in each of the arms that Tranche is compared with.

Workers are slow to start, so arms share them where they can: the fixed fence is Tranche's own partitions after a
`resize`, and the native arms are resident together, idle but for the one being measured. Only one MPS server is on the
card at a time. Tranche goes first, since the baselines are of no use if it fails.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from benchmarks.harness.arms import Arm, Native, NativeMps, Partition
from benchmarks.harness.bench import Bench
from benchmarks.harness.daemon import TrancheDaemon, tranche_daemon
from benchmarks.harness.hardware import gpu_memory_gib
from benchmarks.harness.mps import mps_daemon
from benchmarks.harness.worker import Worker

# Under native MPS, with the other tenant resident but idle.
ALONE = "alone"
MPS = "mps"
MPS_PRIORITY = "mps-priority"
TIME_SLICING = "time-slicing"
FIXED = "fixed"
TRANCHE = "tranche"
TRANCHE_TIMESLICE = "tranche-timeslice"
BASELINES = (MPS, MPS_PRIORITY, TIME_SLICING, FIXED)

# Twice the time that a `resize` may take to reach a program.
RESIZE_SETTLING_S = 0.2


@dataclass(frozen=True)
class Tenant:
    name: str
    program: Sequence[str]
    memory_gib: int
    priority: str = "standard"
    request_percent: int = 0
    limit_percent: int = 100

    def compute_flags(self, request_percent: int = 0, limit_percent: int = 100) -> list[str]:
        """The flags that give this tenant's request and limit to a partition that has the ones passed."""
        request = ["--compute", f"{self.request_percent}%"] if self.request_percent != request_percent else []
        limit = ["--compute-limit", f"{self.limit_percent}%"] if self.limit_percent != limit_percent else []
        return request + limit


# The second is the less important, and has the low priority in MPS_PRIORITY.
Rivals = tuple[Tenant, Tenant]
# Measures an arm, given its name and the workers of the two tenants.
Run = Callable[[str, Worker, Worker], None]


class Partitions:
    """Tenants in the partitions of one daemon, all on one tier."""

    def __init__(self, bench: Bench, daemon: TrancheDaemon, tier: str, stack: ExitStack) -> None:
        self.daemon = daemon
        self._bench = bench
        self._tier = tier
        self._stack = stack
        self._tenants: dict[str, Tenant] = {}

    def start(self, *tenants: Tenant) -> list[Worker]:
        plan = {}
        for tenant in tenants:
            flags = ["--isolation", self._tier, "--priority", tenant.priority, *tenant.compute_flags()]
            plan[self.name_of(tenant)] = (Partition(self.daemon, tenant.memory_gib, flags, self._tier), tenant.program)
            self._tenants[tenant.name] = tenant
        return list(self._stack.enter_context(self._bench.workers(plan)).values())

    def name_of(self, tenant: Tenant) -> str:
        return f"tranche-{self._tier}-{tenant.name}"

    def resize(self, *tenants: Tenant, settling_s: float = RESIZE_SETTLING_S) -> None:
        """Gives running tenants the requests and limits of these namesakes."""
        for tenant in tenants:
            old = self._tenants[tenant.name]
            if flags := tenant.compute_flags(old.request_percent, old.limit_percent):
                self.daemon.cli("resize", self.name_of(tenant), *flags)
            self._tenants[tenant.name] = tenant
        time.sleep(settling_s)

    def run(self, arm: str, workers: Sequence[Worker], run: Run) -> None:
        run(arm, *workers)
        self._bench.record("statuses", {"after": arm, "partitions": self.daemon.statuses()})


@contextmanager
def partitions(bench: Bench, tier: str) -> Iterator[Partitions]:
    with tranche_daemon(bench.tranche, bench.logs) as daemon, ExitStack() as stack:
        yield Partitions(bench, daemon, tier, stack)


def run_partitions(bench: Bench, tier: str, arms: Mapping[str, Rivals], run: Run) -> None:
    """Starts the tenants of the first arm, and resizes them for each of the others."""
    if not arms:
        return
    with partitions(bench, tier) as card:
        workers = card.start(*next(iter(arms.values())))
        for arm, rivals in arms.items():
            card.resize(*rivals)
            card.run(arm, workers, run)


def run_native(bench: Bench, rivals: Rivals, arms: Sequence[str], run: Run) -> None:
    """Runs those of `arms` that need no Tranche: in one round if all their workers fit the card, or else in two."""
    first, second = rivals
    seats = {
        ALONE: [("mps", first), ("mps", second)],
        MPS: [("mps", first), ("mps", second)],
        MPS_PRIORITY: [("mps", first), ("mps-low", second)],
        TIME_SLICING: [("native", first), ("native", second)],
    }
    casts = {arm: {f"{kind}-{tenant.name}": (kind, tenant) for kind, tenant in seats[arm]} for arm in seats}

    def cast_of(some: Sequence[str]) -> dict[str, tuple[str, Tenant]]:
        return {name: seat for arm in some for name, seat in casts[arm].items()}

    rounds = [[arm for arm in seats if arm in arms]]
    if TIME_SLICING in arms and sum(tenant.memory_gib for _, tenant in cast_of(rounds[0]).values()) > gpu_memory_gib():
        rounds = [[arm for arm in rounds[0] if arm != TIME_SLICING], [TIME_SLICING]]
    for together in filter(None, rounds):
        with ExitStack() as stack:
            kinds: dict[str, Arm] = {"native": Native()}
            if together != [TIME_SLICING]:
                daemon = stack.enter_context(mps_daemon(bench.logs))
                kinds |= {"mps": NativeMps(daemon), "mps-low": NativeMps(daemon, low_priority=True)}
            plan = {name: (kinds[kind], tenant.program) for name, (kind, tenant) in cast_of(together).items()}
            workers = stack.enter_context(bench.workers(plan))
            for arm in together:
                run(arm, *(workers[name] for name in casts[arm]))


def run_arms(bench: Bench, rivals: Rivals, fixed: Rivals, run: Run, more: Mapping[str, Rivals] | None = None) -> None:
    """Runs the arms that were chosen, and `more` on the `mps` tier."""
    chosen = {arm: tenants for arm, tenants in [(TRANCHE, rivals), (FIXED, fixed)] if arm in bench.arms}
    run_partitions(bench, "mps", {**chosen, **(more or {})}, run)
    if TRANCHE_TIMESLICE in bench.arms:
        run_partitions(bench, "timeslice", {TRANCHE_TIMESLICE: rivals}, run)
    run_native(bench, rivals, bench.arms, run)
