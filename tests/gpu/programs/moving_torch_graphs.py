"""A graph that forks onto a second stream, captured before any fence and fed by eager work. The probe is inside it."""

import torch
from moving import Probe, run

torch.manual_seed(0)
weight = torch.randn(512, 512, device="cuda") / 16
state = torch.randn(64, 512, device="cuda")
checksum = torch.ones((), dtype=torch.int64, device="cuda")
branch = torch.cuda.Stream()
probe = Probe()


def step():
    stream = torch.cuda.current_stream()
    probe.mark(stream.cuda_stream)
    branch.wait_stream(stream)
    with torch.cuda.stream(branch):
        side = state.cos()
    product = (state @ weight).tanh()
    stream.wait_stream(branch)
    probe.linger(stream.cuda_stream)
    state.copy_(product + side)
    checksum.mul_(31).add_(state.view(torch.int32).sum())


def iterate():
    state.add_(torch.randn_like(state))
    graph.replay()
    return probe.end_iteration(torch.cuda.current_stream().cuda_stream)


step()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    step()
run(probe, iterate, lambda: [checksum.cpu().numpy(), state.cpu().numpy()])
