"""What a partition costs an LLM that has the card to itself.

The workers of all arms stay resident and take turns, forwards then backwards, so that drift favours none. Native MPS
needs the card free of Tranche's MPS server, so it follows, with native workers of its own as its baseline.

Below saturation an open loop's throughput is just what was offered. So the LLM's speed is measured twice: as the
inverse of its median TPOT at 8 requests a second, and as its throughput on a burst that fills every slot.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import mean, median

from benchmarks.harness.arms import Native, NativeMps, Partition
from benchmarks.harness.bench import LLM_GIB, Bench, Plan
from benchmarks.harness.daemon import tranche_daemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import Load, serve
from benchmarks.harness.mps import mps_daemon
from benchmarks.harness.worker import Worker

RATE = 8


@dataclass
class Samples:
    tpots_ms: list[float] = field(default_factory=list)
    burst_tokens_per_s: list[float] = field(default_factory=list)


def take_turns(bench: Bench, workers: Mapping[str, Worker], arms: list[str]) -> dict[str, Samples]:
    samples = {arm: Samples() for arm in arms}
    for seed, order in enumerate([arms] if bench.smoke else [arms, arms[::-1]], start=2 * bench.seed):
        for arm in order:
            llm = [workers[f"{arm}-llm"]]
            steady = serve(llm, Load.at_rate(RATE, bench.seconds / 2, seed))
            burst = serve(llm, Load.burst(seed, bench.smoke))
            samples[arm].tpots_ms += steady.tpots_ms
            samples[arm].burst_tokens_per_s.append(burst.tokens_per_s)
            bench.record("llm", {"arm": arm, "among": arms, "steady": steady.to_json(), "burst": burst.to_json()})
    return samples


def compare(label: str, arm: Samples, native: Samples, held_to_target: bool) -> list[Figure]:
    def figure(what: str, unit: str, value: float, baseline: float) -> Figure:
        target = Target("ratio", ">=", 0.99) if held_to_target else None
        return Figure(f"{what}, {label}", unit, value, baseline, "native", target)

    return [
        figure(f"LLM at {RATE}/s, 1/TPOT", "tokens/s", 1e3 / median(arm.tpots_ms), 1e3 / median(native.tpots_ms)),
        figure("LLM saturated", "tokens/s", mean(arm.burst_tokens_per_s), mean(native.burst_tokens_per_s)),
    ]


def measure_partitions(bench: Bench, native: Plan) -> list[Figure]:
    with tranche_daemon(bench.tranche, bench.logs) as daemon:
        everyone = dict(native)
        for tier, flags in [("mps", ()), ("timeslice", ("--isolation", "timeslice"))]:
            everyone[f"{tier}-llm"] = (Partition(daemon, LLM_GIB, flags, tier), bench.llm())
        with bench.workers(everyone) as workers:
            samples = take_turns(bench, workers, ["native", "mps", "timeslice"])
    return [
        figure
        for tier in ("mps", "timeslice")
        for figure in compare(f"{tier} partition", samples[tier], samples["native"], held_to_target=True)
    ]


def measure_native_mps(bench: Bench, native: Plan) -> list[Figure]:
    with (
        mps_daemon(bench.logs) as daemon,
        bench.workers({**native, "native-mps-llm": (NativeMps(daemon), bench.llm())}) as workers,
    ):
        samples = take_turns(bench, workers, ["native", "native-mps"])
    return compare("native MPS", samples["native-mps"], samples["native"], held_to_target=False)


def measure(bench: Bench) -> list[Figure]:
    native = {"native-llm": (Native(), bench.llm())}
    return measure_partitions(bench, native) + measure_native_mps(bench, native)
