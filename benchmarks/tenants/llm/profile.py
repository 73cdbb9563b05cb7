"""Where the time of a decode step goes, by PyTorch's profiler."""

import time

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.tenants.llm.engine import Engine


def profile_decode(engine: Engine, steps: int) -> dict[str, object]:
    """Microseconds a step for one sequence: in all, and in each kernel. Tracing itself adds some to the first."""
    engine.prefill(0, torch.zeros(engine.shape.prompt_tokens, dtype=torch.long))
    engine.set_batch([0])
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        # The tracer takes a while to start, in which a borrower has taken the card.
        for _ in range(steps):
            engine.decode()
        started_at = time.monotonic()
        for _ in range(steps):
            engine.decode()
        step_us = 1e6 * (time.monotonic() - started_at) / steps
    kernels = [event for event in trace.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    kernels.sort(key=lambda event: event.time_range.start)
    kernels_us: dict[str, float] = {}
    for event in kernels[len(kernels) // 2 :]:
        kernels_us[event.name] = kernels_us.get(event.name, 0) + event.time_range.elapsed_us() / steps
    return {"step_us": step_us, "kernels_us": kernels_us}
