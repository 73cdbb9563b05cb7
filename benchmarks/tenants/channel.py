"""A worker's side of its conversation with the harness: one JSON object a line, on standard input and output.

A worker announces itself once it is warm, answers each command with one reply, and exits when its input ends.
Times are readings of `time.monotonic`, which all processes of a host share.
"""

import json
import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch

Message = dict[str, Any]


class Channel:
    """Use it as a context manager, which drains the GPU on every way out.

    Under MPS, a client that exits with work in flight can harm the other clients.
    """

    def __init__(self) -> None:
        # Unbuffered, so that `has_input` can't miss a line that was read ahead.
        self._input = os.fdopen(os.dup(0), "rb", buffering=0)
        self._output = os.fdopen(os.dup(1), "w")
        # Whatever a library prints must not be taken for a reply.
        os.dup2(2, 1)

    def __enter__(self) -> "Channel":
        signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
        return self

    def __exit__(self, *_exception: object) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    def announce(self) -> None:
        self.reply(
            {
                "pid": os.getpid(),
                "torch": str(torch.__version__),
                "total_bytes": torch.cuda.mem_get_info()[1],
                "reserved_bytes": torch.cuda.memory_reserved(),
            }
        )

    def commands(self) -> Iterator[Message]:
        while line := self._input.readline():
            yield json.loads(line)

    def has_input(self) -> bool:
        """Whether another command, or the end of the input, is waiting."""
        return bool(select.select([self._input], [], [], 0)[0])

    def reply(self, message: Message) -> None:
        print(json.dumps(message), file=self._output, flush=True)


def sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))
