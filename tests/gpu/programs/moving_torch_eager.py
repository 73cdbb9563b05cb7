"""Eager training of two branches, each forward and backward on a stream of its own. Every loss enters a checksum."""

import torch
from moving import Probe, run
from torch import nn

torch.manual_seed(0)
branches = nn.ModuleList(nn.Sequential(nn.Linear(256, 256), nn.Tanh()) for _ in range(2)).cuda()
optimizer = torch.optim.SGD(branches.parameters(), lr=0.01)
main = torch.cuda.current_stream()
streams = [torch.cuda.Stream(), torch.cuda.Stream(priority=-1)]
inputs = torch.empty(128, 256, device="cuda")
checksum = torch.ones((), dtype=torch.int64, device="cuda")
probe = Probe()


def iterate():
    probe.mark(main.cuda_stream)
    optimizer.zero_grad()
    inputs.normal_()
    outputs = []
    for branch, stream in zip(branches, streams, strict=True):
        stream.wait_stream(main)
        with torch.cuda.stream(stream):
            outputs.append(branch(inputs))
    for stream in streams:
        main.wait_stream(stream)
    loss = nn.functional.mse_loss(outputs[0] + outputs[1], inputs)
    loss.backward()
    optimizer.step()
    checksum.mul_(31)
    probe.linger(main.cuda_stream)
    checksum.add_(loss.detach().view(torch.int32))
    return probe.end_iteration(main.cuda_stream)


run(probe, iterate, lambda: [tensor.detach().cpu().numpy() for tensor in (checksum, *branches.parameters())])
