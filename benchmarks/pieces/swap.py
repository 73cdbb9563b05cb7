"""Suspend and resume of a partition under MPS, beside a plain pinned copy of the same size each way.

The tenant holds random bytes in many allocations, and is idle. Times are from the API's call to its reply. The baseline
is a bare process that copies one allocation to memory that it pinned beforehand, and back. The two take turns, and
their medians are compared. The first suspend and resume are apart, and come before the baseline has pinned anything.
With --pinned-gib, the first suspension lasts until its copy is pinned.
"""

import time
from collections.abc import Iterator
from dataclasses import asdict
from statistics import median

from benchmarks.harness.arms import Native
from benchmarks.harness.bench import Bench, Count
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.swapping import (
    BALLAST_MIB,
    BLOCK_MIB,
    MIB,
    PINNED_GIB,
    ballast_partition,
    swap_ballast,
    swap_daemon,
)

ROUNDS = Count("swaps", "the rounds of `swap` after its first", 5, 2)
COUNTS = (BALLAST_MIB, BLOCK_MIB, PINNED_GIB, ROUNDS)
# So that nothing which a resume leaves to do can slow the baseline.
SETTLING_S = 0.2


def measure(bench: Bench) -> Iterator[Figure]:
    mib = bench.count(BALLAST_MIB)
    with swap_daemon(bench) as daemon:
        plain = (Native(daemon), bench.tenant("ballast", str(mib), str(mib)))
        with bench.workers({"tenant": ballast_partition(bench, daemon), "plain": plain}) as workers:
            first = swap_ballast(bench, daemon, "tenant")
            yield Figure("moved", "GiB", first.moved_bytes / 2**30)
            yield Figure("first suspend", "s", first.out_s, target=Target("value", "<=", 3))
            if bench.count(PINNED_GIB):
                yield Figure("pinning, after it", "s", first.pinning_s)
            yield Figure("first resume", "s", first.in_s)

            bench.raw["first_copy"] = workers["plain"].ask(copy=True)
            for _ in range(bench.count(ROUNDS)):
                bench.record("swaps", asdict(swap_ballast(bench, daemon, "tenant")))
                time.sleep(SETTLING_S)
                bench.record("copies", workers["plain"].ask(copy=True))
            daemon.require_mps()
            for verb, key in [("suspend", "out_s"), ("resume", "in_s")]:
                ours, theirs = ([run[key] for run in bench.raw[series]] for series in ("swaps", "copies"))
                rates = mib / 1024 / median(ours), mib / 1024 / median(theirs)
                yield Figure(f"{verb}, median rate", "GiB/s", *rates, "pinned copy", Target("ratio", ">=", 0.8))
                yield Figure(f"{verb}, median", "s", median(ours), median(theirs), "pinned copy")
                yield Figure(f"{verb}, slowest", "s", max(ours), max(theirs), "pinned copy")

            changed_bytes = workers["tenant"].ask(check=True)["changed_bytes"]
            yield Figure("changed by the swaps", "MiB", changed_bytes / MIB, target=Target("value", "==", 0))
