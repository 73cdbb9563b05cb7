"""The LLM tenant as a worker.

The command {"requests": 64, "seconds": 8, "seed": 1} serves 8 requests a second, and the reply has each request's
times. With "seconds" 0 they all arrive at once. An optional "start_at" gives several tenants a common start.
The command {"profile": 10} traces that many decode steps.
"""

import argparse
import gc
import sys
import time
from dataclasses import asdict

import torch

from benchmarks.tenants.llm.check import check
from benchmarks.tenants.llm.engine import Engine
from benchmarks.tenants.llm.model import Model
from benchmarks.tenants.llm.profile import profile_decode
from benchmarks.tenants.llm.serving import poisson_arrivals, serve
from benchmarks.tenants.llm.shape import SMALL, Shape
from benchmarks.tenants.torch_channel import TorchChannel


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.tenants.llm", description=__doc__)
    parser.add_argument("--small", action="store_true", help="two layers and short outputs, for a trial run")
    parser.add_argument("--check", action="store_true", help="compare with a plain PyTorch reference and exit")
    arguments = parser.parse_args()
    # Idle OpenMP threads spin, and would take cores from the other tenants.
    torch.set_num_threads(1)
    device = torch.device("cuda")
    if arguments.check:
        return 0 if check(Model(SMALL, device, torch.bfloat16)) else 1

    with TorchChannel() as channel:
        engine = Engine(Model(SMALL if arguments.small else Shape(), device, torch.bfloat16))
        serve(engine, arrivals=[0.0], seed=0, start_at=time.monotonic())
        # A full collection of PyTorch's objects takes as long as dozens of tokens.
        gc.freeze()
        channel.announce()
        for command in channel.commands():
            if "profile" in command:
                channel.reply(profile_decode(engine, command["profile"]))
                continue
            arrivals = poisson_arrivals(command["requests"], command["seconds"], command["seed"])
            completions = serve(engine, arrivals, command["seed"], command.get("start_at", time.monotonic()))
            channel.reply({"completions": [asdict(completion) for completion in completions]})
    return 0


if __name__ == "__main__":
    sys.exit(main())
