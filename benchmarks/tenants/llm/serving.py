"""Open-loop load and continuous batching: first come, first served, with prefill ahead of decode."""

import random
import time
from collections import deque
from dataclasses import dataclass

import torch

from benchmarks.tenants.channel import sleep_until
from benchmarks.tenants.llm.engine import Engine


@dataclass(frozen=True)
class Completion:
    """One request's times, in seconds from the start of its run."""

    arrival_s: float
    first_token_s: float
    last_token_s: float
    tokens: int


@dataclass(frozen=True)
class _Sequence:
    slot: int
    arrival_s: float
    first_token_s: float
    first_step: int


def poisson_arrivals(requests: int, seconds: float, seed: int) -> list[float]:
    """A Poisson process given its count, so that even a short run offers exactly the load that was asked for."""
    generator = random.Random(seed)
    return sorted(generator.uniform(0.0, seconds) for _ in range(requests))


def serve(engine: Engine, arrivals: list[float], seed: int, start_at: float) -> list[Completion]:
    """Serves every request to its end. One that finds no free slot waits, and its time to first token shows it."""
    shape = engine.shape
    generator = torch.Generator().manual_seed(seed)
    prompts = torch.randint(shape.vocabulary, (len(arrivals), shape.prompt_tokens), generator=generator)
    waiting = deque(zip(arrivals, prompts, strict=True))
    free_slots = list(range(shape.sequences))
    # All outputs are equally long, so sequences finish in the order in which they start.
    running: deque[_Sequence] = deque()
    completions = []
    step = 0
    batch_changed = False
    while waiting or running:
        if not running:
            sleep_until(start_at + waiting[0][0])
        if waiting and free_slots and start_at + waiting[0][0] <= time.monotonic():
            arrival_s, prompt = waiting.popleft()
            slot = free_slots.pop()
            engine.prefill(slot, prompt)
            running.append(_Sequence(slot, arrival_s, time.monotonic() - start_at, step))
            batch_changed = True
        elif running:
            if batch_changed:
                engine.set_batch([sequence.slot for sequence in running])
                batch_changed = False
            engine.decode()
            step += 1
            while running and (tokens := 1 + step - running[0].first_step) >= shape.output_tokens:
                done = running.popleft()
                completions.append(Completion(done.arrival_s, done.first_token_s, time.monotonic() - start_at, tokens))
                free_slots.append(done.slot)
                batch_changed = True
    return completions
