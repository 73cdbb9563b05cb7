"""The LLM at 8 requests a second beside the trainer: under native MPS, and with the trainer fenced onto 40% of the SMs.

Every run serves the same requests. The trainer is busy from before the first until the last is complete, and its speed
is taken over the time in which they arrive. "Alone" is under native MPS, with the other tenant resident but idle.
"""

from dataclasses import dataclass

from benchmarks.harness.arms import NativeMps, Partition
from benchmarks.harness.bench import LLM_GIB, TRAINER_FLAGS, TRAINER_GIB, Bench
from benchmarks.harness.daemon import tranche_daemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import Load, Served, percentile, serve, steps_per_s, train_alone
from benchmarks.harness.mps import mps_daemon
from benchmarks.harness.worker import Worker

RATE = 8


@dataclass(frozen=True)
class Outcome:
    served: Served
    trainer_steps_per_s: float


def in_turn(bench: Bench, llm: Worker, trainer: Worker, load: Load) -> Outcome:
    served = serve([llm], load)
    speed, step_ends = train_alone(trainer, bench.seconds / 2)
    bench.record("runs", {"arm": "alone", "llm": served.to_json(), "trainer_step_ends": step_ends})
    return Outcome(served, speed)


def together(bench: Bench, arm: str, llm: Worker, trainer: Worker, load: Load) -> Outcome:
    trainer.ask(train=True)
    served = serve([llm], load)
    step_ends = trainer.ask(train=False)["step_ends"]
    bench.record("runs", {"arm": arm, "llm": served.to_json(), "trainer_step_ends": step_ends})
    return Outcome(served, steps_per_s(step_ends, served.start_at, min(load.seconds, served.elapsed_s)))


def compare(arm: Outcome, name: str, baseline: Outcome, tpot_target: Target | None = None) -> list[Figure]:
    tpot_ms, baseline_tpot_ms = (percentile(outcome.served.tpots_ms, 99) for outcome in (arm, baseline))
    ttft_ms, baseline_ttft_ms = (percentile(outcome.served.ttfts_ms, 99) for outcome in (arm, baseline))
    return [
        Figure(
            f"p99 TPOT of {len(arm.served.completions)} requests", "ms", tpot_ms, baseline_tpot_ms, name, tpot_target
        ),
        Figure("p99 TTFT", "ms", ttft_ms, baseline_ttft_ms, name),
        Figure("trainer", "steps/s", arm.trainer_steps_per_s, baseline.trainer_steps_per_s, name),
    ]


def measure(bench: Bench) -> list[Figure]:
    load = Load.at_rate(RATE, bench.seconds, bench.seed)
    with mps_daemon(bench.logs) as mps:
        plan = {"mps-llm": (NativeMps(mps), bench.llm()), "mps-trainer": (NativeMps(mps), bench.trainer())}
        with bench.workers(plan) as workers:
            llm, trainer = workers.values()
            alone = in_turn(bench, llm, trainer, load)
            native = together(bench, "native MPS", llm, trainer, load)

    with tranche_daemon(bench.tranche, bench.logs) as daemon:
        partitions = {
            "llm": (Partition(daemon, LLM_GIB), bench.llm()),
            "trainer": (Partition(daemon, TRAINER_GIB, TRAINER_FLAGS), bench.trainer()),
        }
        with bench.workers(partitions) as workers:
            fenced = together(bench, "tranche", workers["llm"], workers["trainer"], load)

    return compare(fenced, "native MPS", native, Target("ratio", "<=", 1 / 5)) + compare(fenced, "alone", alone)
