"""A periodic inference as a worker: six encoder layers of width 2,048 classify 8 x 256 tokens, from a CUDA graph.

The command {"seed": 1, "start_at": T, "period_s": 0.01} releases a job in every period from T on, until {"stop": true}.
The reply to that has each period's time from its release until its result was on the host, or null if the job before it
was still running at its release. Without "period_s" there is one job, and the reply follows it.
"""

import argparse
import gc
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.tenants.channel import Channel, sleep_until
from benchmarks.tenants.torch_channel import TorchChannel

WIDTH, HEADS, MLP = 2048, 16, 8192
VOCABULARY, CLASSES = 32_000, 64
BATCH, TOKENS = 8, 256
INPUTS = 16
WARM_UP_JOBS = 20
# A sleep may end late, so the last stretch before a release is spent spinning.
SPIN_S = 0.002


class Job:
    def __init__(self, layers: int) -> None:
        torch.manual_seed(0)
        placement = {"device": "cuda", "dtype": torch.bfloat16}
        self._encoder = torch.nn.Sequential(
            torch.nn.Embedding(VOCABULARY, WIDTH, **placement),
            *(
                torch.nn.TransformerEncoderLayer(WIDTH, HEADS, MLP, batch_first=True, **placement)
                for _ in range(layers)
            ),
        ).eval()
        self._head = torch.nn.Linear(WIDTH, CLASSES, **placement)
        self._inputs = torch.zeros(INPUTS, BATCH, TOKENS, dtype=torch.long, pin_memory=True)
        self._tokens = torch.zeros(BATCH, TOKENS, dtype=torch.long, device="cuda")
        self._result = torch.zeros(BATCH, CLASSES, pin_memory=True)
        self._graph = torch.cuda.CUDAGraph()

        # Left to choose, PyTorch may take cuDNN, which compiles a kernel in every process that starts.
        torch.backends.mha.set_fastpath_enabled(False)
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.no_grad(), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            with torch.cuda.stream(stream):
                self._classify()
            with torch.cuda.graph(self._graph, stream=stream):
                self._logits = self._classify()

    def choose_inputs(self, seed: int) -> None:
        self._inputs.random_(VOCABULARY, generator=torch.Generator().manual_seed(seed))

    def run(self, number: int) -> None:
        self._tokens.copy_(self._inputs[number % INPUTS], non_blocking=True)
        self._graph.replay()
        self._result.copy_(self._logits)

    def check(self) -> None:
        if not (self._result.isfinite().all() and self._result.any()):
            raise ArithmeticError(f"the job's result is {self._result}")

    def _classify(self) -> torch.Tensor:
        return self._head(self._encoder(self._tokens).mean(dim=1)).float()


def respond(job: Job, number: int, release_at: float) -> float:
    sleep_until(release_at - SPIN_S)
    while time.monotonic() < release_at:
        pass
    job.run(number)
    return time.monotonic() - release_at


def respond_until_told(job: Job, channel: Channel, start_at: float, period_s: float) -> list[float | None]:
    responses_s: list[float | None] = []
    while True:
        response_s = respond(job, len(responses_s), start_at + len(responses_s) * period_s)
        responses_s += [response_s, *[None] * int(response_s / period_s)]
        if channel.has_input():
            return responses_s


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.tenants.periodic", description=__doc__)
    parser.add_argument("--small", action="store_true", help="one layer, for a trial run")
    arguments = parser.parse_args()
    # Idle OpenMP threads spin, and would take cores from the other tenants.
    torch.set_num_threads(1)

    with TorchChannel() as channel:
        job = Job(layers=1 if arguments.small else 6)
        for number in range(WARM_UP_JOBS):
            job.run(number)
        # A collection takes longer than a period, and the jobs make no cycles.
        gc.disable()
        channel.announce()
        commands = channel.commands()
        for command in commands:
            job.choose_inputs(command["seed"])
            if "period_s" in command:
                responses_s = respond_until_told(job, channel, command["start_at"], command["period_s"])
                if next(commands, None) is None:
                    return
            else:
                responses_s = [respond(job, 0, command["start_at"])]
            job.check()
            channel.reply({"responses_s": responses_s})


if __name__ == "__main__":
    main()
