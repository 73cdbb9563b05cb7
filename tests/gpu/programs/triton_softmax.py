"""A Triton kernel, which Triton loads and launches through the driver's API itself."""

import torch
import triton
import triton.language as tl
from report import report_torch


@triton.jit
def softmax(inputs, outputs, width: tl.constexpr):
    offsets = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(inputs + offsets)
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(outputs + offsets, weights / tl.sum(weights, axis=0))


torch.manual_seed(0)
inputs = torch.randn(2048, 1024, device="cuda")
outputs = torch.full_like(inputs, float("nan"))
softmax[(len(inputs),)](inputs, outputs, inputs.shape[1])
torch.testing.assert_close(outputs, inputs.softmax(dim=1))
report_torch([outputs])
