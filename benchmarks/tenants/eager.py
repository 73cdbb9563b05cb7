"""An eager loop of tiny kernels as a worker: all host time, so the worst case for anything on the launch path.

The command {"launches": N} is answered with the seconds that N launches took.
"""

import os
import time

import torch

from benchmarks.tenants.torch_channel import TorchChannel


def time_launches(counters: torch.Tensor, launches: int) -> float:
    counters.zero_()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(launches):
        counters.add_(1)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    if (counted := int(counters[0])) != launches:
        raise ArithmeticError(f"{counted} of {launches} kernels ran")
    return seconds


def main() -> None:
    with TorchChannel() as channel:
        counters = torch.zeros(256, dtype=torch.int32, device="cuda")
        time_launches(counters, 2000)
        # Cores differ by more than the effect to be measured, so every copy of this program takes its turn on the same
        # one. Only this thread moves: those that the driver has started stay where they are.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        channel.announce()
        for command in channel.commands():
            channel.reply({"seconds": time_launches(counters, command["launches"])})


if __name__ == "__main__":
    main()
