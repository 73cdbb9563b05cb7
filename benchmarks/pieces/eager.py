"""What a partition costs an eager loop of tiny kernels, which is all host time.

A host's speed can swing by a fifth from one moment to the next, far more than the effect. So the arms take about a
thousand short turns each, in shuffled order and spread over several processes, and each figure is all of an arm's
launches over all of its time. A second native arm shows what noise is left.
"""

import random

from benchmarks.harness.arms import Arm, Native, Partition
from benchmarks.harness.bench import Bench
from benchmarks.harness.daemon import tranche_daemon
from benchmarks.harness.figures import Figure, Target

MEMORY_GIB = 2
COPIES = 4
LAUNCHES_PER_TURN = 2000
ROUNDS_PER_SECOND = 30


def measure(bench: Bench) -> list[Figure]:
    copies = 1 if bench.smoke else COPIES
    shuffler = random.Random(bench.seed)
    with tranche_daemon(bench.tranche, bench.logs) as daemon:
        arms: dict[str, Arm] = {
            "native": Native(),
            "control": Native(),
            "mps": Partition(daemon, MEMORY_GIB, (), "mps"),
            "timeslice": Partition(daemon, MEMORY_GIB, ("--isolation", "timeslice"), "timeslice"),
        }
        arm_of = {f"{arm}-{copy}": arm for arm in arms for copy in range(copies)}
        seconds: dict[str, list[float]] = {arm: [] for arm in arms}
        bench.raw["seconds"] = seconds
        with bench.workers({name: (arms[arm], bench.tenant("eager")) for name, arm in arm_of.items()}) as workers:
            for _ in range(1 + round(ROUNDS_PER_SECOND * bench.seconds)):
                for name in shuffler.sample(list(workers), len(workers)):
                    seconds[arm_of[name]].append(workers[name].ask(launches=LAUNCHES_PER_TURN)["seconds"])

    def figure(what: str, arm: str, target: Target | None) -> Figure:
        speed, native = (LAUNCHES_PER_TURN * len(seconds[name]) / sum(seconds[name]) for name in (arm, "native"))
        return Figure(what, "launches/s", speed, native, "native", target)

    return [
        *(figure(f"eager loop, {tier} partition", tier, Target("ratio", ">=", 0.97)) for tier in ("mps", "timeslice")),
        figure("noise: native against itself", "control", None),
    ]
