"""Two compute-bound tenants with requests of 25% and 75%, on both tiers, in four styles of launching.

Work is counted by when it ends, inside a window that both tenants are busy throughout. Each then runs alone, with the
other resident but idle, and is compared with a bare process that has the card to itself, which is always measured. The
fixed fence gives each tenant a limit equal to its request, and under MPS with priorities the smaller has the low one.
The arm `checks` adds those of `share_checks` to each of Tranche's tiers that is run.
"""

from dataclasses import asdict, replace
from statistics import mean

from benchmarks.harness.arms import Native
from benchmarks.harness.bench import Bench
from benchmarks.harness.contest import BASELINES, FIXED, TRANCHE, TRANCHE_TIMESLICE, Rivals, partitions, run_native
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.scores import Metric, Scores
from benchmarks.harness.work import arithmetic_tenant, work
from benchmarks.harness.worker import Worker
from benchmarks.pieces.share_checks import Checks

CHECKS = "checks"
ARMS = (*BASELINES, TRANCHE, TRANCHE_TIMESLICE, CHECKS)

TIERS = {TRANCHE: "mps", TRANCHE_TIMESLICE: "timeslice"}
NATIVE = "native"
STYLES = ("short", "long", "extended", "graphs")

RATIO = Metric("ratio", "work of 75% over 25%", "")
TOTAL = Metric("total_per_s", "both together", "batches/s")
LARGE_ALONE = Metric("large_alone_per_s", "75% alone", "batches/s")
SMALL_ALONE = Metric("small_alone_per_s", "25% alone", "batches/s")


class Shares:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._long_s = max(0.1, bench.seconds / 8)
        self._short_s = self._long_s / 2
        self.scores = {style: Scores(style) for style in STYLES}
        bench.raw["pooled"] = {style: scores.by_arm for style, scores in self.scores.items()}

    def run_bare(self) -> None:
        with self._bench.workers({NATIVE: (Native(), self._bench.tenant("arithmetic"))}) as workers:
            for style, scores in self.scores.items():
                speeds = []
                for seed in self._bench.seeds:
                    (done,) = work([workers[NATIVE]], style, self._short_s, seed)
                    self._bench.record_run(NATIVE, style, seed, {"alone_per_s": done.per_s}, work=asdict(done))
                    speeds.append(done.per_s)
                scores.by_arm[NATIVE] = {metric.key: mean(speeds) for metric in (TOTAL, LARGE_ALONE, SMALL_ALONE)}

    def run(self, arm: str, large: Worker, small: Worker) -> None:
        for style, scores in self.scores.items():
            runs = [self._run_once(arm, style, seed, large, small) for seed in self._bench.seeds]
            scores.by_arm[arm] = with_sums({key: mean(run[key] for run in runs) for key in runs[0]})

    def _run_once(self, arm: str, style: str, seed: int, large: Worker, small: Worker) -> dict[str, float]:
        together = work([large, small], style, self._long_s if arm in TIERS else self._short_s, seed)
        done = dict(zip(("large", "small"), together, strict=True))
        if arm in TIERS:
            (done["large_alone"],) = work([large], style, self._short_s, seed)
            (done["small_alone"],) = work([small], style, self._short_s, seed)
        speeds = {f"{name}_per_s": each.per_s for name, each in done.items()}
        timings = {name: asdict(each) for name, each in done.items()}
        self._bench.record_run(arm, style, seed, with_sums(speeds), work=timings)
        return speeds


def with_sums(speeds: dict[str, float]) -> dict[str, float]:
    large, small = speeds["large_per_s"], speeds["small_per_s"]
    return {RATIO.key: large / small, TOTAL.key: large + small, **speeds}


def judge(scores: Scores) -> list[Figure]:
    figures = []
    for arm in TIERS:
        figures += scores.figure(RATIO, arm, target=Target("value", "within 10% of", 3))
        for metric in (LARGE_ALONE, SMALL_ALONE):
            figures += scores.figure(metric, arm, NATIVE, Target("ratio", ">=", 0.97))
        figures += scores.figure(TOTAL, arm, NATIVE)
    return figures + [figure for arm in BASELINES for figure in scores.figure(RATIO, arm)]


def run_tier(bench: Bench, shares: Shares, arm: str, rivals: Rivals) -> list[Figure]:
    """Returns the figures of the checks."""
    with_fixed = arm == TRANCHE and FIXED in bench.arms
    if arm not in bench.arms and not with_fixed:
        return []
    with partitions(bench, TIERS[arm]) as card:
        workers = card.start(*rivals)
        if arm in bench.arms:
            card.run(arm, workers, shares.run)
        if with_fixed:
            card.resize(*(replace(tenant, limit_percent=tenant.request_percent) for tenant in rivals))
            card.run(FIXED, workers, shares.run)
            card.resize(*rivals)
        if arm not in bench.arms or CHECKS not in bench.arms:
            return []
        return Checks(bench, arm, card, shares.scores["short"].by_arm[NATIVE][TOTAL.key]).run(rivals, workers)


def measure(bench: Bench) -> list[Figure]:
    rivals = (
        arithmetic_tenant(bench, "large", request_percent=75),
        arithmetic_tenant(bench, "small", request_percent=25),
    )
    shares = Shares(bench)
    shares.run_bare()
    checks = [figure for arm in TIERS for figure in run_tier(bench, shares, arm, rivals)]
    run_native(bench, rivals, bench.arms, shares.run)
    return [figure for scores in shares.scores.values() for figure in judge(scores)] + checks
