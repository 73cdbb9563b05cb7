"""The loop of the programs whose fence `test_moves.py` moves. They talk in lines of JSON.

Each iteration is launched while the one before it is still running, and has a probe kernel that counts its SMs. The
program first says {"pid": P, "sms": N}, and then iterates without a break. It answers {"sms": [LOW, HIGH]} once a whole
iteration, begun after that, has run on that many SMs, or after some seconds if none does. At the end of its input it
prints the number of iterations and a digest of its results.

With --undisturbed it waits for {"iterations": N}, runs that many without lingering, and prints the same.
"""

import ctypes
import json
import os
import select
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from cuda.bindings import driver
from report import digest

KERNELS = Path(__file__).parents[2] / "contract" / "kernels.ptx"
UNDISTURBED = "--undisturbed" in sys.argv
MAX_SMS = 256
PROBE_BLOCKS, PROBE_THREADS = 2048, 512
LINGER_NS = 0 if UNDISTURBED else 2_000_000
MOVE_TIMEOUT_S = 5


def call(function, *arguments):
    status, *results = function(*arguments)
    assert status == driver.CUresult.CUDA_SUCCESS, f"{function.__name__}: {status!r}"
    return results[0] if results else None


@dataclass(frozen=True)
class Iteration:
    event: object
    marks_address: int
    # JAX doesn't give out its stream, so its work is followed through the array that it makes.
    jax_result: object

    def is_running(self):
        if self.jax_result is not None:
            return not self.jax_result.is_ready()
        return driver.cuEventQuery(self.event)[0] == driver.CUresult.CUDA_ERROR_NOT_READY

    def wait_for_sms(self):
        if self.jax_result is not None:
            self.jax_result.block_until_ready()
        call(driver.cuEventSynchronize, self.event)
        return sum(ctypes.string_at(self.marks_address, MAX_SMS))


class Probe:
    """Puts its kernels on a framework's stream, given by its handle, and so into a graph that the stream captures."""

    def __init__(self):
        call(driver.cuInit, 0)
        device = call(driver.cuDeviceGet, 0)
        call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, device))
        sm_count = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
        self.card_sms = call(driver.cuDeviceGetAttribute, sm_count, device)
        module = call(driver.cuModuleLoadData, KERNELS.read_bytes() + b"\0")
        self._mark, self._spin = (call(driver.cuModuleGetFunction, module, name) for name in (b"mark_sms", b"spin"))
        self._marks = int(call(driver.cuMemAlloc, MAX_SMS))
        # One for each iteration in flight.
        self._slots = [(call(driver.cuEventCreate, 0), int(call(driver.cuMemAllocHost, MAX_SMS))) for _ in range(2)]

    def new_stream(self):
        return int(call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def mark(self, stream):
        call(driver.cuMemsetD8Async, self._marks, 0, MAX_SMS, stream)
        self._launch(self._mark, PROBE_BLOCKS, PROBE_THREADS, stream, self._marks)

    def linger(self, stream):
        """Keeps the GPU behind the host, so that work which lost its order in a move would overtake what follows."""
        self._launch(self._spin, 1, 1, stream, LINGER_NS)

    def end_iteration(self, stream, jax_result=None):
        self._slots.reverse()
        event, address = self._slots[0]
        call(driver.cuMemcpyDtoHAsync, address, self._marks, MAX_SMS, stream)
        call(driver.cuEventRecord, event, stream)
        return Iteration(event, address, jax_result)

    def _launch(self, kernel, blocks, threads, stream, argument):
        call(
            driver.cuLaunchKernel, kernel, blocks, 1, 1, threads, 1, 1, 0, stream, ((argument,), (ctypes.c_uint64,)), 0
        )


class Loop:
    def __init__(self, iterate):
        self._iterate = iterate
        self.latest = iterate()
        self.iterations = 1
        self.ran_dry = False

    def advance(self):
        """Launches an iteration, and returns the number of SMs that the one before it ran on."""
        self.ran_dry |= not self.latest.is_running()
        earlier, self.latest = self.latest, self._iterate()
        self.iterations += 1
        return earlier.wait_for_sms()

    def advance_until_on(self, low_sms, high_sms):
        deadline = time.monotonic() + MOVE_TIMEOUT_S
        self.advance()
        while not low_sms <= (sms := self.advance()) <= high_sms and time.monotonic() < deadline:
            pass
        return sms


def say(**message):
    print(json.dumps(message), flush=True)


def follow_moves(loop):
    while True:
        # The test waits for each answer, so no line is ever left in Python's buffer.
        while not select.select([sys.stdin], [], [], 0)[0]:
            loop.advance()
        if not (line := sys.stdin.readline()):
            return
        sms = loop.advance_until_on(*json.loads(line)["sms"])
        say(sms=sms, in_flight=not loop.ran_dry)
        loop.ran_dry = False


def run(probe, iterate, results):
    """`iterate` launches an iteration and returns `probe.end_iteration`. `results` returns NumPy arrays."""
    loop = Loop(iterate)
    try:
        loop.advance()
        say(pid=os.getpid(), sms=probe.card_sms)
        if not UNDISTURBED:
            follow_moves(loop)
        elif line := sys.stdin.readline():
            for _ in range(json.loads(line)["iterations"] - loop.iterations):
                loop.advance()
    finally:
        # Under MPS, leaving with work in flight can harm other clients.
        driver.cuCtxSynchronize()
    say(iterations=loop.iterations, digest=digest(results()))
