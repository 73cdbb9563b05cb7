"""A few steps of eager training through cuBLAS, and a convolution through cuDNN."""

import torch
from report import report_torch
from torch import nn

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.LayerNorm(1024), nn.Dropout(0.1), nn.Linear(1024, 16)).cuda()
optimizer = torch.optim.Adam(model.parameters())
for step in range(1, 11):
    # A batch that grows makes the allocator grow.
    inputs = torch.randn(512 * step, 256, device="cuda")
    optimizer.zero_grad()
    nn.functional.mse_loss(model(inputs), inputs[:, :16]).backward()
    optimizer.step()
features = nn.Conv2d(8, 16, 3).cuda()(torch.randn(4, 8, 32, 32, device="cuda"))
report_torch([*model.parameters(), features])
