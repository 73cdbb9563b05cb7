"""The trainer's checkpoint. Run with its path, this loads it on the CPU, verifies it and describes it in JSON."""

import json
import sys
from pathlib import Path
from typing import Any

import torch


def checksum(tensors: dict[str, torch.Tensor]) -> int:
    """Sums the bits as integers, which gives the same answer on any device."""
    return sum(int(tensor.view(torch.int16).sum(dtype=torch.int64)) for tensor in tensors.values())


def save(path: Path, tensors: dict[str, torch.Tensor], steps: int, reason: str) -> None:
    """The checksum is taken where the tensors are, so a good file shows that both kernels and copies worked."""
    on_host = {name: tensor.cpu() for name, tensor in tensors.items()}
    torch.save({"tensors": on_host, "checksum": checksum(tensors), "steps": steps, "reason": reason}, path)


def describe(path: Path) -> dict[str, Any]:
    saved = torch.load(path, weights_only=True)
    tensors = saved["tensors"]
    finite = all(tensor.isfinite().all() for tensor in tensors.values())
    return {
        "intact": bool(tensors) and finite and checksum(tensors) == saved["checksum"],
        "bytes": sum(tensor.nbytes for tensor in tensors.values()),
        "steps": saved["steps"],
        "reason": saved["reason"],
    }


if __name__ == "__main__":
    print(json.dumps(describe(Path(sys.argv[1]))))
