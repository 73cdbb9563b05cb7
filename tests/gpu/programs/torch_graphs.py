"""A captured graph that forks onto a second stream, replayed between eager work that feeds it and reads it."""

import torch
from report import report_torch

torch.manual_seed(0)
weight = torch.randn(512, 512, device="cuda") / 16
state = torch.randn(64, 512, device="cuda")
branch = torch.cuda.Stream()


def step():
    branch.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(branch):
        side = state.cos()
    product = (state @ weight).tanh()
    torch.cuda.current_stream().wait_stream(branch)
    state.copy_(product + side)


step()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    step()
history = []
for _ in range(20):
    state.add_(torch.randn_like(state))
    graph.replay()
    history.append(state.clone())
report_torch(history)
