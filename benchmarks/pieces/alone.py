"""What a partition costs a program that has the card to itself.

The workers of all arms stay resident and take turns, forwards then backwards, so that drift favours none. Native MPS
needs the card free of Tranche's MPS server, so it follows, with native workers of its own as its baseline.

Below saturation an open loop's throughput is just what was offered. So the LLM's speed is measured twice: as the
inverse of its median TPOT at 8 requests a second, and as its throughput on a burst that fills every slot. The eager
loop's speed differs from one process to the next, so each arm has several, and the figure is the median of all turns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import mean, median

from benchmarks.harness.arms import Arm, Native, NativeMps, Partition
from benchmarks.harness.bench import LLM_GIB, Bench, Plan
from benchmarks.harness.daemon import tranche_daemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import Load, serve
from benchmarks.harness.mps import mps_daemon
from benchmarks.harness.worker import Worker

RATE = 8
BURST_REQUESTS = 64
EAGER_GIB = 2
EAGER_COPIES = 3
EAGER_LAUNCHES = 5000


@dataclass
class Samples:
    tpots_ms: list[float] = field(default_factory=list)
    burst_tokens_per_s: list[float] = field(default_factory=list)
    launches_per_s: list[float] = field(default_factory=list)


def eager_names(bench: Bench, arm: str) -> list[str]:
    return [f"{arm}-eager-{copy}" for copy in range(1 if bench.smoke else EAGER_COPIES)]


def plan(bench: Bench, name: str, llm_arm: Arm, eager_arm: Arm) -> Plan:
    eager = {worker: (eager_arm, bench.tenant("eager")) for worker in eager_names(bench, name)}
    return {f"{name}-llm": (llm_arm, bench.llm()), **eager}


def take_turns(bench: Bench, workers: Mapping[str, Worker], arms: list[str]) -> dict[str, Samples]:
    samples = {arm: Samples() for arm in arms}
    for seed, order in enumerate([arms] if bench.smoke else [arms, arms[::-1]], start=2 * bench.seed):
        for arm in order:
            llm = [workers[f"{arm}-llm"]]
            steady = serve(llm, Load.at_rate(RATE, bench.seconds / 2, seed))
            burst = serve(llm, Load(16 if bench.smoke else BURST_REQUESTS, 0, seed))
            samples[arm].tpots_ms += steady.tpots_ms
            samples[arm].burst_tokens_per_s.append(burst.tokens_per_s)
            bench.record("llm", {"arm": arm, "among": arms, "steady": steady.to_json(), "burst": burst.to_json()})

    loops = [(arm, name) for arm in arms for name in eager_names(bench, arm)]
    for _ in range(1 + round(bench.seconds)):
        for arm, name in loops + loops[::-1]:
            speed = EAGER_LAUNCHES / workers[name].ask(launches=EAGER_LAUNCHES)["seconds"]
            samples[arm].launches_per_s.append(speed)
            bench.record("eager", {"worker": name, "among": arms, "launches_per_s": speed})
    return samples


def compare(label: str, arm: Samples, native: Samples, held_to_target: bool) -> list[Figure]:
    def figure(what: str, unit: str, value: float, baseline: float, least: float) -> Figure:
        target = Target("ratio", ">=", least) if held_to_target else None
        return Figure(f"{what}, {label}", unit, value, baseline, "native", target)

    return [
        figure(f"LLM at {RATE}/s, 1/TPOT", "tokens/s", 1e3 / median(arm.tpots_ms), 1e3 / median(native.tpots_ms), 0.99),
        figure("LLM saturated", "tokens/s", mean(arm.burst_tokens_per_s), mean(native.burst_tokens_per_s), 0.99),
        figure("eager loop", "launches/s", median(arm.launches_per_s), median(native.launches_per_s), 0.97),
    ]


def measure_partitions(bench: Bench, native: Plan) -> list[Figure]:
    with tranche_daemon(bench.tranche, bench.logs) as daemon:
        everyone = dict(native)
        for tier, flags in [("mps", ()), ("timeslice", ("--isolation", "timeslice"))]:
            llm, eager = (Partition(daemon, gib, flags, tier) for gib in (LLM_GIB, EAGER_GIB))
            everyone |= plan(bench, tier, llm, eager)
        with bench.workers(everyone) as workers:
            samples = take_turns(bench, workers, ["native", "mps", "timeslice"])
    return [
        figure
        for tier in ("mps", "timeslice")
        for figure in compare(f"{tier} partition", samples[tier], samples["native"], held_to_target=True)
    ]


def measure_native_mps(bench: Bench, native: Plan) -> list[Figure]:
    with mps_daemon(bench.logs) as daemon:
        arm = NativeMps(daemon)
        with bench.workers({**native, **plan(bench, "native-mps", arm, arm)}) as workers:
            samples = take_turns(bench, workers, ["native", "native-mps"])
    return compare("native MPS", samples["native-mps"], samples["native"], held_to_target=False)


def measure(bench: Bench) -> list[Figure]:
    native = plan(bench, "native", Native(), Native())
    return measure_partitions(bench, native) + measure_native_mps(bench, native)
