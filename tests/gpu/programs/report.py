"""What every Python program here prints: one line of JSON with a digest of its results.

Given a memory cap in bytes as its argument, a program then runs into that cap and reports how that went.

Where a framework picks kernels by timing them, its program computes on small whole numbers. Their sums are exact in
any order, so the digest doesn't depend on the pick.
"""

import hashlib
import json
import sys

PIECE_BYTES = 64 << 20
SMALL_BYTES = 256 << 20


def digest(arrays):
    sha = hashlib.sha256()
    for array in arrays:
        assert array.any() and (array == array).all(), "all zeros or a NaN would make any two runs look alike"
        sha.update(array.tobytes())
    return sha.hexdigest()


def hold_until_refused(allocate, sizes):
    """Returns the bytes that were granted and the error that ended it, if any. All is let go on return."""
    held = []
    try:
        for size in sizes:
            held.append(allocate(size))
    except Exception as error:
        return sum(sizes[: len(held)]), f"{type(error).__name__}: {error}"
    return sum(sizes), None


def run_into_cap(allocate, cap_bytes):
    _, oversized_error = hold_until_refused(allocate, [cap_bytes * 3 // 2])
    _, error_after_oversized = hold_until_refused(allocate, [SMALL_BYTES])
    # Stopping at twice the cap keeps a broken cap from filling a card that other tests are using.
    held_bytes, filling_error = hold_until_refused(allocate, [PIECE_BYTES] * (2 * cap_bytes // PIECE_BYTES))
    _, error_after_filling = hold_until_refused(allocate, [PIECE_BYTES])
    return {
        "oversized_error": oversized_error,
        "error_after_oversized": error_after_oversized,
        "held_bytes": held_bytes,
        "filling_error": filling_error,
        "error_after_filling": error_after_filling,
    }


def report(arrays, allocate, total_bytes):
    """`allocate(size)` returns an object that holds that many bytes of the GPU, written to, until it is dropped."""
    result = {"digest": digest(arrays), "total_bytes": total_bytes}
    if len(sys.argv) > 1:
        result |= run_into_cap(allocate, int(sys.argv[1]))
    print(json.dumps(result))


def report_torch(tensors):
    import torch

    def allocate(size):
        block = torch.ones(size, dtype=torch.uint8, device="cuda")
        assert block[-1].item() == 1
        return block

    arrays = [tensor.detach().cpu().numpy() for tensor in tensors]
    report(arrays, allocate, torch.cuda.mem_get_info()[1])
