"""DataLoader workers forked from a process that already uses the GPU, with pinned batches copied asynchronously."""

import torch
from report import report_torch
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
state = torch.randn(32, 1024, device="cuda")
loader = DataLoader(
    TensorDataset(torch.randn(512, 1024)),
    batch_size=32,
    shuffle=True,
    num_workers=2,
    pin_memory=True,
    multiprocessing_context="fork",
    timeout=60,
)
for _ in range(2):
    for (batch,) in loader:
        assert batch.is_pinned()
        state = state * 0.9 + batch.to("cuda", non_blocking=True)
report_torch([state])
