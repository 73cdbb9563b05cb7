"""Puts load on LLM tenants and trainers, and sums up how they did."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise

from benchmarks.harness.worker import Message, Worker

# Long enough for every tenant to read its command and make its prompts.
START_DELAY_S = 0.05


def percentile(values: Iterable[float], percent: float) -> float:
    """By nearest rank, so the 99th of fewer than a hundred values is the worst."""
    ordered = sorted(values)
    return ordered[max(0, math.ceil(len(ordered) * percent / 100) - 1)]


@dataclass(frozen=True)
class Load:
    """What each tenant is asked for: Poisson arrivals over `seconds`, or all at once if that is 0."""

    requests: int
    seconds: float
    seed: int

    @staticmethod
    def at_rate(rate: float, seconds: float, seed: int) -> "Load":
        return Load(max(1, round(rate * seconds)), seconds, seed)

    @staticmethod
    def burst(seed: int, small: bool) -> "Load":
        """Enough at once to fill every slot of a tenant."""
        return Load(16 if small else 64, 0, seed)


@dataclass(frozen=True)
class Served:
    """One run of a load. A request's TPOT is the mean time between its tokens, and its TTFT includes queueing."""

    load: Load
    start_at: float
    completions: list[Message]

    @property
    def elapsed_s(self) -> float:
        return float(max(request["last_token_s"] for request in self.completions))

    @property
    def tokens_per_s(self) -> float:
        return float(sum(request["tokens"] for request in self.completions) / self.elapsed_s)

    @property
    def tpots_ms(self) -> list[float]:
        return [1e3 * (r["last_token_s"] - r["first_token_s"]) / (r["tokens"] - 1) for r in self.completions]

    @property
    def ttfts_ms(self) -> list[float]:
        return [1e3 * (r["first_token_s"] - r["arrival_s"]) for r in self.completions]

    def to_json(self) -> Message:
        return {
            "tokens_per_s": self.tokens_per_s,
            "tpot_ms": {f"p{percent}": percentile(self.tpots_ms, percent) for percent in (50, 99)},
            "ttft_ms": {f"p{percent}": percentile(self.ttfts_ms, percent) for percent in (50, 99)},
            **asdict(self),
        }


def begin_serving(llms: Sequence[Worker], load: Load) -> float:
    """Gives the tenants different arrivals from a common start, and returns that moment."""
    start_at = time.monotonic() + START_DELAY_S
    for index, llm in enumerate(llms):
        llm.send(requests=load.requests, seconds=load.seconds, seed=load.seed * len(llms) + index, start_at=start_at)
    return start_at


def finish_serving(llms: Sequence[Worker], load: Load, start_at: float) -> Served:
    return Served(load, start_at, [request for llm in llms for request in llm.receive()["completions"]])


def serve(llms: Sequence[Worker], load: Load) -> Served:
    return finish_serving(llms, load, begin_serving(llms, load))


def steps_per_s(step_ends: Sequence[float], start_at: float, seconds: float) -> float:
    """A trainer's speed in a window. A step that is partly inside counts for that part."""
    steps = sum(
        max(0.0, min(end, start_at + seconds) - max(start, start_at)) / (end - start)
        for start, end in pairwise(step_ends)
    )
    return steps / seconds


def train_alone(trainer: Worker, seconds: float) -> tuple[float, list[float]]:
    """A trainer's steps a second with nothing beside it, and when each step ended."""
    trainer.ask(train=True)
    start_at = time.monotonic()
    time.sleep(seconds)
    step_ends = trainer.ask(train=False)["step_ends"]
    return steps_per_s(step_ends, start_at, seconds), step_ends
