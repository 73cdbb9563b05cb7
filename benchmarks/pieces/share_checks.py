"""The scheduler's other promises, as part of `shares`: for one seed, with short kernels, on one tier.

A share is a tenant's speed over that of a bare process with the card to itself.
"""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from statistics import median
from typing import Any

from benchmarks.harness.bench import Bench
from benchmarks.harness.contest import Partitions, Rivals, Tenant
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.load import percentile
from benchmarks.harness.work import arithmetic_tenant, begin_work, finish_work, work
from benchmarks.harness.worker import Worker
from benchmarks.tenants.channel import sleep_until

STYLE = "short"
LIMIT_PERCENT = 40
# `computeUsedPercent` is over the last second.
WINDOW_S = 1.0
RESIZES = 20
RESIZE_EVERY_S = 0.3
RESIZE_TARGET = Target("value", "<=", 100)
# Still 1:3, with room for the 50% that `latency` asks for by default.
REQUESTS_BESIDE_LATENCY = (36, 12)
JOBS = 40
JOB_GAPS_S = (0.015, 0.035)


def turning_point(ends: Sequence[float], start_at: float, end_at: float, per_s: float, *, slowing: bool) -> float:
    """When a tenant's speed went through `per_s`: where it was furthest ahead of that pace, or furthest behind it.

    Unlike a threshold on each batch, this also holds for a tenant that is limited by pauses. If the speed never
    changed, the answer is about `end_at`.
    """
    inside = [end for end in ends if start_at < end <= end_at]
    leads = {moment: done - per_s * (moment - start_at) for done, moment in enumerate([start_at, *inside])}
    leads[end_at] = len(inside) - per_s * (end_at - start_at)
    return (max if slowing else min)(leads, key=leads.__getitem__)


@dataclass(frozen=True)
class Checks:
    bench: Bench
    arm: str
    card: Partitions
    native_per_s: float

    def run(self, rivals: Rivals, workers: Sequence[Worker]) -> list[Figure]:
        """`rivals` are running as `workers`, with requests that add up to 100%."""
        plain = arithmetic_tenant(self.bench, "standard")
        batch, standard = self.card.start(arithmetic_tenant(self.bench, "batch", "batch"), plain)
        figures = self._reported_use("both busy", dict(zip(("75%", "25%"), workers, strict=True)))[1]
        figures.append(self._progress("batch beside requests of 100%", batch, workers))

        self.card.resize(*(replace(tenant, request_percent=0) for tenant in rivals))
        figures.append(self._progress("batch beside standard", batch, [standard]))
        figures += self._limit(plain, standard)
        figures += self._resizing(plain, standard)

        requests = zip(rivals, REQUESTS_BESIDE_LATENCY, strict=True)
        self.card.resize(plain, *(replace(tenant, request_percent=percent) for tenant, percent in requests))
        ordinary_ms = self._responses_ms("small job as standard", standard, workers)
        (latency,) = self.card.start(arithmetic_tenant(self.bench, "latency", "latency"))
        urgent_ms = self._responses_ms("small job as latency", latency, workers)
        for name, percent, target in [("median", 50, Target("ratio", "<=", 0.9)), ("worst", 100, None)]:
            ours, theirs = percentile(urgent_ms, percent), percentile(ordinary_ms, percent)
            figures.append(Figure(f"small job as latency, {name}", "ms", ours, theirs, "as standard", target))
        return [replace(figure, what=f"{self.arm}: {figure.what}") for figure in figures]

    def _reported_use(self, label: str, workers: Mapping[str, Worker]) -> tuple[list[float], list[Figure]]:
        """Returns the tenants' true shares in percent, and what `get partitions` said of them."""
        busy = list(workers.values())
        window = begin_work(busy, STYLE, 1.2 * WINDOW_S, self.bench.seed)
        sleep_until(window.start_at + 1.1 * WINDOW_S)
        statuses = self.card.daemon.statuses()
        done = finish_work(busy, window)
        shares = {name: 100 * each.per_s / self.native_per_s for name, each in zip(workers, done, strict=True)}
        reported = {
            name: percent
            for name, worker in workers.items()
            if (percent := statuses[worker.name].get("computeUsedPercent")) is not None
        }
        summary = {f"share of {name}": share for name, share in shares.items()}
        summary |= {f"reported for {name}": percent for name, percent in reported.items()}
        self._record(label, summary, statuses=statuses, work=[asdict(each) for each in done])
        return list(shares.values()), [
            Figure(f"computeUsedPercent of {name}, {label}", "%", percent, shares[name], "true share")
            for name, percent in reported.items()
        ]

    def _progress(self, label: str, batch: Worker, others: Sequence[Worker]) -> Figure:
        done = work([batch, *others], STYLE, WINDOW_S, self.bench.seed)
        share = 100 * done[0].whole_per_s / self.native_per_s
        others_share = 100 * sum(each.per_s for each in done[1:]) / self.native_per_s
        self._record(label, {"share": share, "others_share": others_share}, work=[asdict(each) for each in done])
        return Figure(label, "% of native", share, target=Target("value", ">", 0))

    def _limit(self, tenant: Tenant, worker: Worker) -> list[Figure]:
        self.card.resize(replace(tenant, limit_percent=LIMIT_PERCENT))
        (share,), figures = self._reported_use("alone", {f"a {LIMIT_PERCENT}% limit": worker})
        target = Target("value", "within 10% of", LIMIT_PERCENT)
        return [Figure(f"a {LIMIT_PERCENT}% limit, alone", "% of native", share, target=target), *figures]

    def _resizing(self, tenant: Tenant, worker: Worker) -> list[Figure]:
        """Lifts the limit and sets it again in turn. Work that was launched before a `resize` counts against it."""
        count = 2 if self.bench.smoke else RESIZES
        window = begin_work([worker], STYLE, count * RESIZE_EVERY_S, self.bench.seed)
        calls = []
        for number in range(count):
            slowing = number % 2 == 1
            sleep_until(window.start_at + number * RESIZE_EVERY_S)
            called_at = time.monotonic()
            self.card.resize(replace(tenant, limit_percent=LIMIT_PERCENT if slowing else 100), settling_s=0)
            calls.append((called_at, time.monotonic(), slowing))
        (done,) = finish_work([worker], window)

        midway_per_s = self.native_per_s * (100 + LIMIT_PERCENT) / 200
        returns_ms = [1e3 * (returned_at - called_at) for called_at, returned_at, _ in calls]
        effects_ms = [
            1e3 * (turning_point(done.ends, at, at + RESIZE_EVERY_S, midway_per_s, slowing=slowing) - at)
            for at, _, slowing in calls
        ]
        summary = {
            "worst_return_ms": max(returns_ms),
            "worst_lifting_ms": max(effects_ms[::2]),
            "worst_limiting_ms": max(effects_ms[1::2]),
        }
        self._record("resize", summary, calls=calls, returns_ms=returns_ms, effects_ms=effects_ms, work=asdict(done))
        return [
            Figure(f"resize until {until}, {name} of {len(times_ms)}", "ms", value, target=RESIZE_TARGET)
            for until, times_ms in [
                ("it returns", returns_ms),
                ("the tenant slows down", effects_ms[1::2]),
                ("the tenant speeds up", effects_ms[::2]),
            ]
            for name, value in [("median", median(times_ms)), ("worst", max(times_ms))]
        ]

    def _responses_ms(self, label: str, worker: Worker, others: Sequence[Worker]) -> list[float]:
        gaps = random.Random(self.bench.seed)
        offsets_s = list(accumulate(gaps.uniform(*JOB_GAPS_S) for _ in range(JOBS)))
        window = begin_work(others, STYLE, offsets_s[-1] + JOB_GAPS_S[1], self.bench.seed)
        releases = [window.start_at + offset for offset in offsets_s]
        all_ms = [1e3 * response for response in worker.ask(releases=releases)["responses_s"]]
        finish_work(others, window)
        # Slow jobs fall behind their releases, and those that start once the others have stopped show nothing.
        responses_ms: list[float] = []
        free_at = 0.0
        for release_at, response_ms in zip(releases, all_ms, strict=True):
            if (started_at := max(free_at, release_at)) < window.end_at:
                responses_ms.append(response_ms)
            free_at = started_at + response_ms / 1e3
        self._record(
            label, {"median_ms": median(responses_ms), "worst_ms": max(responses_ms)}, responses_ms=responses_ms
        )
        return responses_ms

    def _record(self, label: str, summary: Mapping[str, float], **timings: Any) -> None:
        self.bench.record_run(self.arm, label, self.bench.seed, summary, **timings)
