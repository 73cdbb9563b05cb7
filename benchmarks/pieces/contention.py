"""Why the LLM is still slower beside a fenced trainer than alone, one cause at a time.

The LLM has `--priority latency --compute 60%`, and serves three requests, one after the other. It does so alone; alone
but limited to the SMs of its request; beside a `batch` tenant that does arithmetic and touches no memory; and beside
the trainer. Then a few decode steps are traced, alone and beside the trainer. The raw results have each kernel's time.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import median

from benchmarks.harness.bench import LLM_GIB, TRAINER_GIB, Bench
from benchmarks.harness.contest import Partitions, Tenant, partitions
from benchmarks.harness.figures import Figure
from benchmarks.harness.load import Load, begin_serving, finish_serving, serve, train_alone
from benchmarks.harness.work import arithmetic_tenant, begin_work, finish_work
from benchmarks.harness.worker import Worker
from benchmarks.tenants.channel import sleep_until

REQUEST_PERCENT = 60
# A limit rounds down and a request to the nearest, so this limit gives the same SMs.
SAME_AS_LIMIT_PERCENT = 61
REQUESTS = 3
TRACED_STEPS = 10
NEIGHBOUR_S = 2.5


def measure_llm(bench: Bench, card: Partitions, llm: Worker, label: str) -> dict[str, float]:
    load = Load(1, 0, bench.seed)
    start_at = begin_serving([llm], load)
    sleep_until(start_at + 0.1)
    gpu = json.loads(card.daemon.cli("get", "gpus", "-o", "json"))["items"][0]["status"]
    runs = [finish_serving([llm], load, start_at), *(serve([llm], load) for _ in range(REQUESTS - 1))]
    summary = {
        "TPOT": median(run.tpots_ms[0] for run in runs),
        "TTFT": median(run.ttfts_ms[0] for run in runs),
        "bandwidth": gpu["dramBandwidthPercent"] or float("nan"),
    }
    bench.record_run("tranche", label, bench.seed, summary)
    return summary


@contextmanager
def training(trainer: Worker) -> Iterator[None]:
    trainer.ask(train=True)
    yield
    trainer.ask(train=False)


def measure(bench: Bench) -> list[Figure]:
    owner = Tenant("llm", bench.llm(), LLM_GIB, "latency", REQUEST_PERCENT)
    borrower = Tenant("trainer", bench.trainer(), TRAINER_GIB, "batch")
    runs = {}
    with partitions(bench, "mps") as card:
        llm, trainer, arithmetic = card.start(owner, borrower, arithmetic_tenant(bench, "arithmetic", "batch"))
        runs["alone"] = measure_llm(bench, card, llm, "alone")
        card.resize(replace(owner, limit_percent=SAME_AS_LIMIT_PERCENT))
        runs["alone on its request"] = measure_llm(bench, card, llm, "alone on its request")
        card.resize(owner)
        window = begin_work([arithmetic], "short", NEIGHBOUR_S, bench.seed)
        sleep_until(window.start_at)
        runs["beside arithmetic"] = measure_llm(bench, card, llm, "beside arithmetic")
        finish_work([arithmetic], window)
        with training(trainer):
            runs["beside the trainer"] = measure_llm(bench, card, llm, "beside the trainer")

        whole_per_s = train_alone(trainer, 1)[0]
        card.resize(replace(borrower, limit_percent=100 - REQUEST_PERCENT))
        fenced_per_s = train_alone(trainer, 1)[0]
        traces = bench.raw["traces"] = {"alone": llm.ask(profile=TRACED_STEPS)}
        with training(trainer):
            traces["beside the trainer"] = llm.ask(profile=TRACED_STEPS)

    alone = runs["alone"]
    figures = [
        Figure(f"{what}, {label}", unit, run[what], alone[what], "alone")
        for what, unit in [("TPOT", "ms"), ("TTFT", "ms"), ("bandwidth", "% of the card's")]
        for label, run in runs.items()
    ]
    beside_us, alone_us = (traces[label]["kernels_us"] for label in ("beside the trainer", "alone"))
    for name in sorted(alone_us, key=lambda name: alone_us[name] - beside_us.get(name, 0))[:6]:
        figures.append(Figure(f"a step's {name[:48]}", "us", beside_us.get(name, 0), alone_us[name], "alone"))
    return [
        *figures,
        Figure("a step's kernels, beside the trainer", "us", sum(beside_us.values()), sum(alone_us.values()), "alone"),
        Figure("trainer alone on the rest", "steps/s", fenced_per_s, whole_per_s, "on the whole card"),
    ]
