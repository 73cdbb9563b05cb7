"""Keeps compute-bound tenants busy, and counts the batches of work that they finish."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.bench import Bench
from benchmarks.harness.contest import Tenant
from benchmarks.harness.load import START_DELAY_S, steps_per_s
from benchmarks.harness.worker import Worker

MEMORY_GIB = 2
# Between the tenants' start and the window in which their work counts.
SETTLING_S = 0.1
MAX_STAGGER_S = 0.01


def arithmetic_tenant(bench: Bench, name: str, priority: str = "standard", request_percent: int = 0) -> Tenant:
    return Tenant(name, bench.tenant("arithmetic"), MEMORY_GIB, priority, request_percent)


@dataclass(frozen=True)
class Window:
    start_at: float
    seconds: float

    @property
    def end_at(self) -> float:
        return self.start_at + self.seconds


@dataclass(frozen=True)
class Work:
    """When each of a tenant's batches ended."""

    window: Window
    ends: list[float]

    @property
    def per_s(self) -> float:
        """A batch that is partly inside the window counts for that part."""
        return steps_per_s(self.ends, self.window.start_at, self.window.seconds)

    @property
    def whole_per_s(self) -> float:
        """Only batches that ended inside the window count, so this is 0 for a tenant that was starved."""
        return sum(self.window.start_at <= end <= self.window.end_at for end in self.ends) / self.window.seconds


def begin_work(workers: Sequence[Worker], style: str, seconds: float, seed: int) -> Window:
    """The seed picks which tenant starts first, and by how much."""
    stagger = random.Random(seed)
    start_at = time.monotonic() + START_DELAY_S
    window = Window(start_at + SETTLING_S, seconds)
    for worker in workers:
        worker.send(style=style, start_at=start_at + stagger.uniform(0, MAX_STAGGER_S), stop_at=window.end_at)
    return window


def finish_work(workers: Sequence[Worker], window: Window) -> list[Work]:
    return [Work(window, worker.receive()["ends"]) for worker in workers]


def work(workers: Sequence[Worker], style: str, seconds: float, seed: int) -> list[Work]:
    return finish_work(workers, begin_work(workers, style, seconds, seed))
