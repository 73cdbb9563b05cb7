"""A job released every 10 ms beside the trainer, with a deadline of twice its median time alone.

Under Tranche the job has `--priority latency --compute 75%` and the trainer `--priority batch`. The fixed fence limits
the trainer to 25%. A response is timed from the scheduled release, and a period in which no job could start, because
the one before had overrun, is missed as well. Response percentiles are over the jobs that ran.

The job runs first, the trainer joins, and then periods are counted: 2,000 for each seed under Tranche, and a third of
that in the other arms. After that the job pauses for a second while the trainer goes on, and the first job after the
pause is reported apart, as the worst of the seeds. The seed picks the inputs, and the phase between the two tenants.
"""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import mean

from benchmarks.harness.bench import SEEDS, TRAINER_GIB, Bench
from benchmarks.harness.contest import ALONE, BASELINES, TRANCHE, TRANCHE_TIMESLICE, Tenant, run_arms
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import START_DELAY_S, percentile, steps_per_s, train_alone
from benchmarks.harness.process import BenchmarkError
from benchmarks.harness.scores import Metric, Scores
from benchmarks.harness.worker import Worker
from benchmarks.tenants.channel import sleep_until

ARMS = (ALONE, *BASELINES, TRANCHE, TRANCHE_TIMESLICE)

JOB_GIB = 4
REQUEST_PERCENT = 75
PERIOD_S = 0.01
PERIODS_PER_SECOND = 250
LEAD_IN_S = 0.2
PAUSE_S = 1.0

MEDIAN = Metric("p50_ms", "median response", "ms")
P99 = Metric("p99_ms", "p99 response", "ms")
WORST = Metric("worst_ms", "worst response", "ms")
AFTER_PAUSE = Metric("after_pause_ms", "first job after a pause", "ms")
TRAINER = Metric("trainer_steps_per_s", "trainer", "steps/s")
MISS_RATE = Metric("missed_percent", "deadlines missed", "%")


@dataclass(frozen=True)
class Outcome:
    # None stands for a period in which no job started.
    uncounted_s: list[float | None]
    responses_s: list[float | None]
    after_pause_s: float
    trainer_steps_per_s: float
    trainer_step_ends: list[float]


def run_once(job: Worker, trainer: Worker, periods: int, seed: int, *, alone: bool) -> Outcome:
    phases = random.Random(seed)
    start_at = time.monotonic() + START_DELAY_S
    job.send(seed=seed, start_at=start_at, period_s=PERIOD_S)
    sleep_until(start_at + LEAD_IN_S + phases.uniform(0, PERIOD_S))
    if not alone:
        trainer.ask(train=True)
    first = math.ceil((time.monotonic() - start_at) / PERIOD_S)
    sleep_until(start_at + (first + periods) * PERIOD_S)
    responses_s = job.ask(stop=True)["responses_s"]
    (after_pause_s,) = job.ask(seed=seed, start_at=time.monotonic() + PAUSE_S * phases.uniform(1, 1.1))["responses_s"]
    if alone:
        speed, step_ends = train_alone(trainer, periods * PERIOD_S / 5)
    else:
        step_ends = trainer.ask(train=False)["step_ends"]
        speed = steps_per_s(step_ends, start_at + first * PERIOD_S, periods * PERIOD_S)
    counted_s = responses_s[first : first + periods]
    # A worker that was held up may have been told to stop before it came to the last periods.
    counted_s += [None] * (periods - len(counted_s))
    if not any(counted_s):
        raise BenchmarkError(f"{job.name} started no job in {periods} periods")
    return Outcome(responses_s[:first], counted_s, after_pause_s, speed, step_ends)


def sum_up(outcomes: Sequence[Outcome]) -> dict[str, float]:
    responses_ms = [1e3 * response for outcome in outcomes for response in outcome.responses_s if response is not None]
    return {
        MEDIAN.key: percentile(responses_ms, 50),
        P99.key: percentile(responses_ms, 99),
        WORST.key: max(responses_ms),
        "not_started": sum(outcome.responses_s.count(None) for outcome in outcomes),
        AFTER_PAUSE.key: max(1e3 * outcome.after_pause_s for outcome in outcomes),
        TRAINER.key: mean(outcome.trainer_steps_per_s for outcome in outcomes),
    }


def missed(responses_s: Sequence[float | None], deadline_ms: float) -> int:
    return sum(response is None or 1e3 * response > deadline_ms for response in responses_s)


def judge(bench: Bench, scores: Scores) -> list[Figure]:
    """Counts the misses, which has to wait until the time alone is known."""
    if (alone_ms := scores.get(MEDIAN, ALONE)) is None:
        return []
    deadline_ms = bench.raw["deadline_ms"] = 2 * alone_ms
    figures = [Figure("deadline", "ms", deadline_ms, alone_ms, ALONE)]
    for run in bench.raw["runs"]:
        run["missed"] = missed(run["responses_s"], deadline_ms)
    for arm, numbers in scores.by_arm.items():
        runs = [run for run in bench.raw["runs"] if run["arm"] == arm]
        misses, periods = sum(run["missed"] for run in runs), sum(len(run["responses_s"]) for run in runs)
        scores.by_arm[arm] = {**numbers, MISS_RATE.key: 100 * misses / periods}
        if arm == TRANCHE:
            figures.append(Figure(f"{arm}: missed in {periods:,} periods", "", misses, target=Target("value", "==", 0)))
    return figures + scores.of_every_arm(MISS_RATE)


def measure(bench: Bench) -> list[Figure]:
    job = Tenant("job", bench.tenant("periodic", *bench.size_flags()), JOB_GIB, "latency", REQUEST_PERCENT)
    trainer = Tenant("trainer", bench.trainer(), TRAINER_GIB, "batch")
    scores = Scores("every 10 ms")
    bench.raw["pooled"] = scores.by_arm

    def run(arm: str, job: Worker, trainer: Worker) -> None:
        periods = math.ceil(PERIODS_PER_SECOND * bench.seconds / (1 if arm == TRANCHE else SEEDS))
        outcomes = []
        for seed in bench.seeds:
            outcome = run_once(job, trainer, periods, seed, alone=arm == ALONE)
            bench.record_run(arm, f"{periods} periods", seed, sum_up([outcome]), **asdict(outcome))
            outcomes.append(outcome)
        scores.by_arm[arm] = sum_up(outcomes)

    run_arms(bench, (job, trainer), (job, replace(trainer, limit_percent=100 - REQUEST_PERCENT)), run)
    return judge(bench, scores) + [
        figure for metric in (MEDIAN, P99, WORST, AFTER_PAUSE, TRAINER) for figure in scores.of_every_arm(metric, ALONE)
    ]
