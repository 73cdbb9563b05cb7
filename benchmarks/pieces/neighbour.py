"""A `latency` LLM while another partition is swapped out and in without a pause, both under MPS.

For each seed the LLM serves the same requests twice, 8 a second: beside the other partition at rest, which is its
usual, and beside swaps that go on from before the first request until the last is complete. The order alternates.
Percentiles are over the requests of all seeds, and the other partition's very first suspend counts.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from statistics import median

from benchmarks.harness.arms import Partition
from benchmarks.harness.bench import LLM_GIB, Bench
from benchmarks.harness.daemon import TrancheDaemon
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import Load, Served, percentile, serve
from benchmarks.harness.swapping import (
    BALLAST_MIB,
    BLOCK_MIB,
    PINNED_GIB,
    UNDER_MPS,
    ballast_partition,
    swap_ballast,
    swap_daemon,
)
from benchmarks.harness.worker import Worker

COUNTS = (BALLAST_MIB, BLOCK_MIB, PINNED_GIB)
RATE = 8
USUAL, SWAPPING = "usual", "swapping"


def serve_beside_swaps(bench: Bench, daemon: TrancheDaemon, llm: Worker, load: Load) -> Served:
    served = threading.Event()

    def keep_swapping() -> None:
        while not served.is_set():
            started_at = time.monotonic()
            swap = swap_ballast(bench, daemon, "other")
            bench.record("swaps", {"started_at": started_at, **asdict(swap)})

    with ThreadPoolExecutor(1) as pool:
        swapping = pool.submit(keep_swapping)
        try:
            return serve([llm], load)
        finally:
            served.set()
            swapping.result()


def judge(runs: dict[str, list[Served]]) -> Iterator[Figure]:
    tpots = [[tpot for run in runs[arm] for tpot in run.tpots_ms] for arm in (SWAPPING, USUAL)]
    ttfts = [[ttft for run in runs[arm] for ttft in run.ttfts_ms] for arm in (SWAPPING, USUAL)]
    for what, (ours, usual), percent, target in [
        ("p99 TPOT", tpots, 99, Target("ratio", "<=", 1.2)),
        ("median TPOT", tpots, 50, None),
        ("p99 TTFT", ttfts, 99, None),
    ]:
        yield Figure(what, "ms", percentile(ours, percent), percentile(usual, percent), USUAL, target)
    yield Figure("requests in each arm", "", len(tpots[0]))


def measure(bench: Bench) -> Iterator[Figure]:
    runs: dict[str, list[Served]] = {USUAL: [], SWAPPING: []}
    with swap_daemon(bench) as daemon:
        latency = Partition(daemon, LLM_GIB, (*UNDER_MPS, "--priority", "latency"))
        with bench.workers({"llm": (latency, bench.llm()), "other": ballast_partition(bench, daemon)}) as workers:
            llm = workers["llm"]
            for seed in bench.seeds:
                load = Load.at_rate(RATE, bench.seconds, seed)
                for arm in (USUAL, SWAPPING) if seed % 2 else (SWAPPING, USUAL):
                    run = serve([llm], load) if arm == USUAL else serve_beside_swaps(bench, daemon, llm, load)
                    bench.record_run(
                        arm, f"{RATE}/s", seed, {"p99_tpot_ms": percentile(run.tpots_ms, 99)}, llm=run.to_json()
                    )
                    runs[arm].append(run)
            daemon.require_mps()
            yield from judge(runs)
            swaps = bench.raw["swaps"]
            yield Figure("swaps meanwhile", "", len(swaps))
            yield Figure("their median suspend", "s", median(swap["out_s"] for swap in swaps))
            yield Figure("their median resume", "s", median(swap["in_s"] for swap in swaps))
