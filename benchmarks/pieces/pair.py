"""Two equal LLM tenants, in 18 GiB partitions and under native MPS.

Every arm serves the same requests at three total loads, and then a burst that fills both tenants. Below the knee
throughput mostly repeats the offered load, so the burst is what would show lost capacity. Only one MPS server is on
the card at a time: native MPS runs before and after Tranche, and the baseline is the mean of the two. Their difference
is reported as the noise. TPOT is held from above only, since a lower one harms nobody.
"""

from statistics import mean, median

from benchmarks.harness.arms import Arm, NativeMps, Partition
from benchmarks.harness.bench import LLM_GIB, Bench
from benchmarks.harness.daemon import tranche_daemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.hardware import describe_gpu
from benchmarks.harness.load import Load, Served, serve
from benchmarks.harness.mps import mps_daemon
from benchmarks.harness.process import BenchmarkError

# Total requests a second. Decoding is bound by memory bandwidth, so the knee moves with the card.
RATES_BY_CARD = {"H200": (12, 32, 48), "H100": (12, 24, 36), "A100": (4, 10, 16)}


def loads_for_card(bench: Bench) -> dict[str, Load]:
    card = describe_gpu()["name"]
    rates = next((rates for model, rates in RATES_BY_CARD.items() if model in card), None)
    if rates is None:
        raise BenchmarkError(f"the knee of {card} is not known; add its loads to RATES_BY_CARD in {__file__}")
    loads = {f"{rate}/s": Load.at_rate(rate / 2, bench.seconds, bench.seed) for rate in rates}
    return loads | {"saturated": Load.burst(bench.seed, bench.smoke)}


def serve_loads(bench: Bench, name: str, arm: Arm, loads: dict[str, Load]) -> dict[str, Served]:
    runs = {}
    with bench.workers({f"{name}-{tenant}": (arm, bench.llm()) for tenant in "ab"}) as workers:
        for label, load in loads.items():
            runs[label] = serve(list(workers.values()), load)
            bench.record("runs", {"arm": name, "label": label, **runs[label].to_json()})
    return runs


def serve_under_native_mps(bench: Bench, name: str, loads: dict[str, Load]) -> dict[str, Served]:
    with mps_daemon(bench.logs) as daemon:
        return serve_loads(bench, name, NativeMps(daemon), loads)


def measure(bench: Bench) -> list[Figure]:
    loads = loads_for_card(bench)
    baselines = [serve_under_native_mps(bench, "mps-before", loads)]
    with tranche_daemon(bench.tranche, bench.logs) as daemon:
        tranche = serve_loads(bench, "tranche", Partition(daemon, LLM_GIB), loads)
    if not bench.smoke:
        baselines.append(serve_under_native_mps(bench, "mps-after", loads))

    figures = []
    differences = []
    for label, run in tranche.items():
        speeds = [baseline[label].tokens_per_s for baseline in baselines]
        tpots_ms = [median(baseline[label].tpots_ms) for baseline in baselines]
        differences += [100 * (max(values) / min(values) - 1) for values in (speeds, tpots_ms)]
        speed_target, tpot_target = Target("ratio", ">=", 0.99), Target("ratio", "<=", 1.03)
        figures += [
            Figure(f"throughput, {label}", "tokens/s", run.tokens_per_s, mean(speeds), "native MPS", speed_target),
            Figure(f"median TPOT, {label}", "ms", median(run.tpots_ms), mean(tpots_ms), "native MPS", tpot_target),
        ]
    if len(baselines) > 1:
        figures.append(Figure("noise: native MPS against itself, at worst", "%", max(differences)))
    return figures
