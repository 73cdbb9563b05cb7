"""Two equal LLM tenants with no compute request, which the scheduler should leave as fast as native MPS does.

For each seed, every arm serves the same burst, which fills both tenants as in `pair`. Throughput is the tokens of all
seeds over their time. The fixed fence limits each tenant to 50%.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from benchmarks.harness.bench import LLM_GIB, Bench
from benchmarks.harness.contest import BASELINES, MPS, TRANCHE, Tenant, run_arms
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import Load, Served, serve
from benchmarks.harness.scores import Metric, Scores
from benchmarks.harness.worker import Worker

ARMS = (*BASELINES, TRANCHE)

THROUGHPUT = Metric("tokens_per_s", "throughput", "tokens/s")
TPOT = Metric("median_tpot_ms", "median TPOT", "ms")


def sum_up(runs: Sequence[Served]) -> dict[str, float]:
    return {
        THROUGHPUT.key: sum(run.tokens_per_s * run.elapsed_s for run in runs) / sum(run.elapsed_s for run in runs),
        TPOT.key: median(tpot for run in runs for tpot in run.tpots_ms),
    }


def measure(bench: Bench) -> list[Figure]:
    one, other = (Tenant(name, bench.llm(), LLM_GIB) for name in "ab")
    scores = Scores("saturated")
    bench.raw["pooled"] = scores.by_arm

    def run(arm: str, *llms: Worker) -> None:
        runs = []
        for seed in bench.seeds:
            served = serve(llms, Load.burst(seed, bench.smoke))
            bench.record_run(arm, scores.label, seed, sum_up([served]), llms=served.to_json())
            runs.append(served)
        scores.by_arm[arm] = sum_up(runs)

    run_arms(bench, (one, other), (replace(one, limit_percent=50), replace(other, limit_percent=50)), run)
    return [
        *scores.figure(THROUGHPUT, TRANCHE, MPS, Target("ratio", ">=", 0.99)),
        *scores.of_every_arm(THROUGHPUT, MPS),
        *scores.of_every_arm(TPOT, MPS),
    ]
