"""What every tenant of the chaos does on the GPU. It checks its own results, and writes what it sees to a journal.

It calls the driver through ctypes, since thousands of these start in an hour.
"""

import ctypes
import json
import os
import random
import sys
import threading
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

KERNELS = Path(__file__).parents[2] / "contract" / "kernels.ptx"
OUT_OF_MEMORY = 2
GRAIN = 4 << 20
STAMP = 4096
KERNEL_NS = 200_000


class Journal:
    """One file for all tenants, outside the disk that fills. Its times are the machine's monotonic clock."""

    def __init__(self, path, name, revision):
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
        self.note("began", name=name, revision=int(revision))

    def note(self, kind, **facts):
        line = json.dumps({"kind": kind, "pid": os.getpid(), "at": time.monotonic()} | facts)
        os.write(self._file, f"{line}\n".encode())

    def give_up(self, kind, what):
        self.note(kind, what=what)
        os._exit(1)


class Work:
    """Any thread may call its public methods. None leaves work in flight."""

    def __init__(self, journal):
        self._journal = journal
        self._cuda = ctypes.CDLL("libcuda.so.1")
        self._lock = threading.Lock()
        self._random = random.Random(" ".join(sys.argv[2:]))
        self._context, self._stream, self._kernel, module = (c_void_p() for _ in range(4))
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), 0)
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuModuleLoadData", byref(module), KERNELS.read_bytes())
        self._call("cuModuleGetFunction", byref(self._kernel), module, b"step")
        self._call("cuStreamCreate", byref(self._stream), 0)
        self._cell, kept = c_uint64(), c_uint64()
        self._call("cuMemAlloc_v2", byref(self._cell), c_size_t(8))
        self._call("cuMemAlloc_v2", byref(kept), c_size_t(GRAIN))
        self._kept = [self._stamp(kept.value + offset) for offset in range(0, GRAIN, GRAIN // 16)]
        self._blocks = []
        self.step(0, 0)

    def step(self, value, addend):
        """Has the GPU compute `value * 31 + addend`, and checks a little of the memory."""
        with self._lock:
            self._call("cuCtxSetCurrent", self._context)
            result, arguments = c_uint64(value), (self._cell, c_uint64(addend), c_uint64(KERNEL_NS))
            self._call("cuMemcpyHtoD_v2", self._cell, byref(result), c_size_t(8))
            pointers = (c_void_p * 3)(*map(ctypes.addressof, arguments))
            self._call("cuLaunchKernel", self._kernel, 1, 1, 1, 1, 1, 1, 0, self._stream, pointers, None)
            self._call("cuStreamSynchronize", self._stream)
            self._call("cuMemcpyDtoH_v2", byref(result), self._cell, c_size_t(8))
            if result.value != (value * 31 + addend) % 2**64:
                self._journal.give_up("corrupt", f"{value} * 31 + {addend} gave {result.value}")
            self._verify([self._random.choice(self._kept)])
            return result.value

    def churn(self):
        """Checks all its patterns, frees some blocks or all, and then allocates until it is refused."""
        with self._lock:
            self._call("cuCtxSetCurrent", self._context)
            self._verify(self._kept + [stamp for _, _, stamps in self._blocks for stamp in stamps])
            keep = self._random.choice([0, self._random.randint(0, len(self._blocks))])
            while len(self._blocks) > keep:
                self._call("cuMemFree_v2", self._blocks.pop()[0])
            self._journal.note("churned", **self._grow())

    def _grow(self):
        facts, most = {}, sys.maxsize
        while True:
            used, total = self._memory()
            # Only a cap that does not hold lets it come this far, and the card should not be filled for that.
            if sum(size for _, size, _ in self._blocks) > total:
                return facts
            size, address = max(min((total - used) // 2, most) // GRAIN, 1) * GRAIN, c_uint64()
            asked = time.monotonic()
            if self._call("cuMemAlloc_v2", byref(address), c_size_t(size), allowed=OUT_OF_MEMORY) == 0:
                stamps = [self._stamp(address.value + offset) for offset in (0, size - STAMP)]
                self._blocks.append((address, size, stamps))
                facts["granted"] = asked
            elif size > GRAIN:
                most = size // 2
            else:
                waited = time.monotonic() - asked
                return facts | {"refused": {"asked": asked, "waited": waited, "total": self._memory()[0] + size}}

    def _memory(self):
        free, total = c_size_t(), c_size_t()
        self._call("cuMemGetInfo_v2", byref(free), byref(total))
        return total.value - free.value, total.value

    def _stamp(self, address):
        pattern = self._random.randbytes(STAMP)
        self._call("cuMemcpyHtoD_v2", c_uint64(address), pattern, c_size_t(STAMP))
        return address, pattern

    def _verify(self, stamps):
        found = ctypes.create_string_buffer(STAMP)
        for address, pattern in stamps:
            self._call("cuMemcpyDtoH_v2", found, c_uint64(address), c_size_t(STAMP))
            if found.raw != pattern:
                self._journal.give_up("corrupt", f"the pattern at {address:#x} has changed")

    def _call(self, name, *arguments, allowed=0):
        code = getattr(self._cuda, name)(*arguments)
        if code not in (0, allowed):
            self._journal.give_up("error", f"{name} returned {code}")
        return code
