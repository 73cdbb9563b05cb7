"""Steps that don't commute, handed from stream to stream by events alone."""

import torch
from report import report_torch

ROUNDS = 10


def advance(values, step):
    values.mul_(step + 2).add_(step).remainder_(1_000_003)


streams = [torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream(priority=-1), torch.cuda.Stream()]
expected = torch.arange(1 << 16)
state = expected.cuda()
start = previous = streams[0].record_event(torch.cuda.Event(enable_timing=True))
for step, stream in enumerate(streams * ROUNDS):
    with torch.cuda.stream(stream):
        stream.wait_event(previous)
        # Each stream dawdles less than the one before it, and would overtake it if the event were lost.
        torch.cuda._sleep(500_000 * (len(streams) - step % len(streams)))
        advance(state, step)
        previous = stream.record_event(torch.cuda.Event(enable_timing=True))
previous.synchronize()
assert start.elapsed_time(previous) > 0
for step in range(len(streams) * ROUNDS):
    advance(expected, step)
assert torch.equal(state.cpu(), expected)
report_torch([state])
