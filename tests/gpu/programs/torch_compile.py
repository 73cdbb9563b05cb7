"""`torch.compile` in the mode that also captures what it generates in CUDA graphs."""

import torch
from report import report_torch


def layer(inputs, weight):
    hidden = (inputs @ weight + 3).relu().clamp(max=50)
    return hidden + hidden.sum(dim=1, keepdim=True)


torch.manual_seed(0)
compiled = torch.compile(layer, mode="reduce-overhead", fullgraph=True)
weight = torch.randint(-4, 5, (256, 256), device="cuda").float()
outputs = []
for _ in range(5):
    inputs = torch.randint(-4, 5, (128, 256), device="cuda").float()
    outputs.append(compiled(inputs, weight).clone())
    assert torch.equal(outputs[-1], layer(inputs, weight))
report_torch(outputs)
