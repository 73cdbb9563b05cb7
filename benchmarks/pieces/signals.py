"""Ctrl-C and SIGTERM to a busy trainer beside a serving LLM.

Ctrl-C goes to the whole process group of `tranche run`, as a terminal sends it, and SIGTERM to `tranche run` alone.
Each comes while the LLM is generating. The trainer must exit with its own status and leave a checkpoint that its
handler took from the GPU. The LLM must complete that run's requests, and more once the trainer has gone. The baseline
is the same requests beside a trainer that is left alone.
"""

import json
import os
import signal
import time
from statistics import median

from benchmarks.harness.arms import Partition
from benchmarks.harness.bench import LLM_GIB, TRAINER_FLAGS, TRAINER_GIB, Bench
from benchmarks.harness.daemon import tranche_daemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import Load, Served, begin_serving, finish_serving, serve
from benchmarks.harness.process import BenchmarkError, output_of
from benchmarks.harness.worker import Message, Worker

RATE = 8
STOPS = {"ctrl-c": (os.killpg, signal.SIGINT), "sigterm": (os.kill, signal.SIGTERM)}


def busy_moment_s(baseline: Served) -> float:
    """A time into the run at which the LLM is generating: a quarter of the way through an early request."""
    request = baseline.completions[len(baseline.completions) // 4]
    return float(request["arrival_s"] + (request["last_token_s"] - request["first_token_s"]) / 4)


def stop_trainer(bench: Bench, llm: Worker, trainer: Worker, baseline: Served) -> Message:
    send, number = STOPS[trainer.name]
    steps_before = trainer.ask(train=True)["steps"]
    start_at = begin_serving([llm], baseline.load)
    time.sleep(max(0.0, start_at + busy_moment_s(baseline) - time.monotonic()))
    signalled_s = time.monotonic() - start_at
    send(trainer.process.pid, number)
    status = trainer.wait()
    exit_s = time.monotonic() - start_at - signalled_s
    during = finish_serving([llm], baseline.load, start_at)
    after = serve([llm], Load(RATE, 0, bench.seed))
    if status != 0:
        raise trainer.failure(f"ended with status {status} on {number.name}")
    if not any(request["arrival_s"] < signalled_s < request["last_token_s"] for request in during.completions):
        raise BenchmarkError(f"the LLM was idle when {number.name} came, so the run shows nothing; try another --seed")
    return {
        "stop": trainer.name,
        "signal": number.name,
        "steps_before": steps_before,
        "signalled_s": signalled_s,
        "exit_s": exit_s,
        "offered": during.load.requests + after.load.requests,
        "completed": len(during.completions) + len(after.completions),
        "during": during.to_json(),
        "after": after.to_json(),
    }


def judge(bench: Bench, run: Message, baseline: Served) -> list[Figure]:
    name = run["stop"]
    saved = json.loads(output_of(bench.tenant("checkpoint", str(bench.scratch / f"{name}.pt"))))
    bench.record("checkpoints", saved)
    good = saved["intact"] and saved["reason"] == run["signal"] and saved["steps"] >= run["steps_before"]
    everything = Target("ratio", "==", 1)
    return [
        Figure(f"{name}: good checkpoints", "", int(good), target=Target("value", "==", 1)),
        Figure(f"{name}: until the trainer has gone", "s", run["exit_s"]),
        Figure(f"{name}: LLM completed", "requests", run["completed"], run["offered"], "offered", everything),
        Figure(f"{name}: median TPOT", "ms", run["during"]["tpot_ms"]["p50"], median(baseline.tpots_ms), "no signal"),
    ]


def measure(bench: Bench) -> list[Figure]:
    with tranche_daemon(bench.tranche, bench.logs) as daemon:
        batch = Partition(daemon, TRAINER_GIB, TRAINER_FLAGS)
        trainers = {name: (batch, bench.trainer(checkpoint=f"{name}.pt")) for name in STOPS}
        with bench.workers({"llm": (Partition(daemon, LLM_GIB), bench.llm()), **trainers}) as workers:
            workers["ctrl-c"].ask(train=True)
            baseline = serve([workers["llm"]], Load.at_rate(RATE, bench.seconds / 2, bench.seed))
            workers["ctrl-c"].ask(train=False)
            bench.raw["baseline"] = baseline.to_json()
            for name in STOPS:
                bench.record("runs", stop_trainer(bench, workers["llm"], workers[name], baseline))
    return [figure for run in bench.raw["runs"] for figure in judge(bench, run, baseline)]
