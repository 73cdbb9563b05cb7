"""The channel of a worker that uses PyTorch."""

import torch

from benchmarks.tenants.channel import Channel, Message


class TorchChannel(Channel):
    def drain(self) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    def describe(self) -> Message:
        return {
            "torch": str(torch.__version__),
            "total_bytes": torch.cuda.mem_get_info()[1],
            "reserved_bytes": torch.cuda.memory_reserved(),
        }
