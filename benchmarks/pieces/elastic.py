"""The LLM beside the trainer, which borrows the LLM's SMs whenever it is idle.

Under Tranche the LLM has `--priority latency --compute 60%`, and the trainer `--priority batch` with no limit. The
fixed fence limits the trainer to 40%. At 1 request a second the LLM is idle about half of the time, and at 8 hardly
ever. The arm `curve` repeats the lighter load with other requests for the LLM, and `benchmarks.curve` draws it.

For a seed, every arm serves the same requests. The trainer is busy from before the first until the last is complete,
and its speed is taken over the time in which they may arrive. Percentiles are over the requests of all seeds, so with
fewer than a hundred, p99 is the worst. Nothing is warmed up beside the trainer: the first move of a fence counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mean

from benchmarks.harness.bench import LLM_GIB, TRAINER_GIB, Bench
from benchmarks.harness.contest import ALONE, BASELINES, FIXED, MPS, TRANCHE, TRANCHE_TIMESLICE, Tenant, run_arms
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.hardware import describe_gpu
from benchmarks.harness.load import Load, Served, percentile, serve, steps_per_s, train_alone
from benchmarks.harness.scores import Metric, Scores
from benchmarks.harness.worker import Worker
from benchmarks.tenants.channel import sleep_until

CURVE = "curve"
ARMS = (ALONE, *BASELINES, TRANCHE, TRANCHE_TIMESLICE, CURVE)

REQUEST_PERCENT = 60
CURVE_ARMS = {f"request-{percent}": percent for percent in (40, 50, 70, 80, 90)}

TPOT = Metric("p99_tpot_ms", "p99 TPOT", "ms")
TTFT = Metric("p99_ttft_ms", "p99 TTFT", "ms")
TRAINER = Metric("trainer_steps_per_s", "trainer", "steps/s")


@dataclass(frozen=True)
class Traffic:
    label: str
    rate: float
    # As a multiple of --seconds.
    length: float


LIGHT = Traffic("1/s", 1, 1.5)
BUSY = Traffic("8/s", 8, 0.5)


@dataclass(frozen=True)
class Outcome:
    served: Served
    trainer_steps_per_s: float
    step_ends: list[float]


def in_turn(llm: Worker, trainer: Worker, load: Load) -> Outcome:
    # The trainer's speed is steady, and needs no long run.
    return Outcome(serve([llm], load), *train_alone(trainer, load.seconds / 8))


def together(llm: Worker, trainer: Worker, load: Load) -> Outcome:
    trainer.ask(train=True)
    served = serve([llm], load)
    sleep_until(served.start_at + load.seconds)
    step_ends = trainer.ask(train=False)["step_ends"]
    return Outcome(served, steps_per_s(step_ends, served.start_at, load.seconds), step_ends)


def sum_up(outcomes: Sequence[Outcome]) -> dict[str, float]:
    return {
        TPOT.key: percentile((tpot for outcome in outcomes for tpot in outcome.served.tpots_ms), 99),
        TTFT.key: percentile((ttft for outcome in outcomes for ttft in outcome.served.ttfts_ms), 99),
        TRAINER.key: mean(outcome.trainer_steps_per_s for outcome in outcomes),
    }


def run_seeds(bench: Bench, arm: str, llm: Worker, trainer: Worker, traffic: Traffic) -> dict[str, float]:
    outcomes = []
    for seed in bench.seeds:
        load = Load.at_rate(traffic.rate, traffic.length * bench.seconds, seed)
        outcome = (in_turn if arm == ALONE else together)(llm, trainer, load)
        timings = {"llm": outcome.served.to_json(), "trainer_step_ends": outcome.step_ends}
        bench.record_run(arm, traffic.label, seed, sum_up([outcome]), **timings)
        outcomes.append(outcome)
    return sum_up(outcomes)


def added_ttft(light: Scores, baseline: str) -> list[Figure]:
    ours, theirs = light.get(TTFT, TRANCHE), light.get(TTFT, baseline)
    if ours is None or theirs is None:
        return []
    what = f"{light.label}, {TRANCHE}: {TTFT.what} over {baseline}"
    return [Figure(what, TTFT.unit, ours - theirs, target=Target("value", "<=", 5))]


def judge(light: Scores, busy: Scores) -> list[Figure]:
    # The ratios to "alone" are an H200's. Another card is held to the fixed fence only.
    on_h200 = "H200" in describe_gpu()["name"]
    against_alone = [
        *light.figure(TPOT, TRANCHE, ALONE, Target("ratio", "<=", 1.38)),
        *light.figure(TRAINER, TRANCHE, ALONE, Target("ratio", ">=", 0.73)),
        *busy.figure(TPOT, TRANCHE, ALONE, Target("ratio", "<=", 1.45)),
        *busy.figure(TRAINER, TRANCHE, ALONE, Target("ratio", ">=", 0.39)),
    ]
    return [
        *light.figure(TPOT, TRANCHE, MPS, Target("ratio", "<=", 1 / 7)),
        *light.figure(TPOT, TRANCHE, FIXED, Target("ratio", "<=", 1.03)),
        *added_ttft(light, ALONE if on_h200 else FIXED),
        *light.figure(TRAINER, TRANCHE, FIXED, Target("ratio", ">=", 1.6)),
        *busy.figure(TPOT, TRANCHE, FIXED, Target("ratio", "<=", 1.03)),
        *busy.figure(TRAINER, TRANCHE, FIXED, Target("ratio", ">=", 0.97)),
        *(against_alone if on_h200 else []),
    ]


def measure(bench: Bench) -> list[Figure]:
    llm = Tenant("llm", bench.llm(), LLM_GIB, "latency", REQUEST_PERCENT)
    trainer = Tenant("trainer", bench.trainer(), TRAINER_GIB, "batch")
    fenced = replace(trainer, limit_percent=100 - REQUEST_PERCENT)
    curve = {arm: (replace(llm, request_percent=percent), trainer) for arm, percent in CURVE_ARMS.items()}
    scores = {traffic: Scores(traffic.label) for traffic in (LIGHT, BUSY)}
    bench.raw["pooled"] = {traffic.label: scores[traffic].by_arm for traffic in scores}

    def run(arm: str, llm: Worker, trainer: Worker) -> None:
        for traffic in [LIGHT] if arm in curve else [LIGHT, BUSY]:
            scores[traffic].by_arm[arm] = run_seeds(bench, arm, llm, trainer, traffic)

    run_arms(bench, (llm, trainer), (llm, fenced), run, curve if CURVE in bench.arms else None)
    return judge(scores[LIGHT], scores[BUSY]) + [
        figure
        for table in scores.values()
        for metric in (TPOT, TTFT, TRAINER)
        for figure in table.of_every_arm(metric, ALONE)
    ]
