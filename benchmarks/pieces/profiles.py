"""What `tranche profile` predicts for six unlike workloads, against their own count of steps on a fixed fence.

That count comes from a second process, under `tranche run`, as a share of its speed before it has had any fence. The
profile has no point at 48 SMs, so that size tests the line between two.

With several `--passes` it goes through the whole card and the fences that often, and each size's speed is the mean.
"""

import math
import sys
from collections.abc import Iterator
from statistics import mean
from typing import Any

from benchmarks.harness.arms import Partition
from benchmarks.harness.bench import Bench, Count
from benchmarks.harness.daemon import TrancheDaemon, tranche_daemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.process import BenchmarkError, wait_until
from benchmarks.harness.profiling import ROUNDS, card_variables, profiling_plan, speeds, take_profile, workload
from benchmarks.harness.worker import Worker
from benchmarks.tenants.steady import MEMORY_GIB

PASSES = Count("passes", "passes through the fixed fences in `profiles`", 1, 1)
COUNTS = (ROUNDS, PASSES)
FENCES = (96, 64, 48, 32, 16)


def predicted(profile: dict[str, Any], sms: int) -> float:
    below = {"sms": 0, "speedPercent": 0.0}
    for above in profile["points"]:
        if above["sms"] >= sms:
            break
        below = above
    slope: float = (above["speedPercent"] - below["speedPercent"]) / (above["sms"] - below["sms"])
    return below["speedPercent"] + slope * (sms - below["sms"])


def fence(daemon: TrancheDaemon, name: str, sms: int, card_sms: int) -> None:
    daemon.cli("resize", name, "--compute-limit", f"{math.ceil(10_000 * sms / card_sms) / 100}%")
    wait_until(lambda: daemon.statuses()[name]["gpus"][0]["sms"] == sms, f"{name} to have {sms} SMs")


def compare(bench: Bench, daemon: TrancheDaemon, worker: Worker, profile: dict[str, Any]) -> Iterator[Figure]:
    name, card_sms, seconds = worker.name, profile["gpu"]["sms"], max(0.1, bench.seconds / 8)
    rates: dict[int, list[float]] = {sms: [] for sms in (card_sms, *FENCES) if sms <= card_sms}
    for _ in range(bench.count(PASSES)):
        for sms, taken in rates.items():
            if sms < card_sms:
                fence(daemon, name, sms, card_sms)
            taken += speeds([worker], seconds)
            bench.record_run(name, f"{sms} SMs", bench.seed, {"steps_per_s": taken[-1]})
        # After the last pass too: even an idle partition's limit can make the next one's round further down.
        fence(daemon, name, card_sms, card_sms)
    full, target = mean(rates.pop(card_sms)), Target("ratio", "within 10% of", 1)
    for sms, taken in rates.items():
        prediction, percent = predicted(profile, sms), 100 * mean(taken) / full
        yield Figure(f"{name} on {sms} SMs, predicted", "% of full speed", prediction, percent, "on the fence", target)


def measure(bench: Bench) -> Iterator[Figure]:
    failures = []
    with tranche_daemon(bench.tranche, bench.logs, **card_variables(bench)) as daemon:
        plan = {name: (Partition(daemon, MEMORY_GIB[name]), workload(bench, name)) for name in bench.arms}
        with bench.workers({**plan, **profiling_plan(bench, daemon, bench.arms)}) as workers:
            for name in bench.arms:
                try:
                    yield from compare(bench, daemon, workers[name], take_profile(bench, workers, name))
                except BenchmarkError as error:
                    if bench.seconds_left <= 0:
                        raise
                    print(f"  {name}: {error}", file=sys.stderr)
                    failures.append(name)
            daemon.require_mps()
    if failures:
        raise BenchmarkError(f"run again with --arms {','.join(failures)}, which failed")
