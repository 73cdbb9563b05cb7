"""Twin streams keep the order that the program asked for.

A random program folds numbers into one cell, on every kind of stream, so that any two steps out of order change the
result. Between steps it uses only the weakest ordering that CUDA promises for that pair of streams.
"""

import ctypes
import random
import select
import struct
import threading
import time

import pytest
from cuda.bindings import driver as cu

from support import gpu
from support.gpu import ok

LEGACY, PER_THREAD = 1, 2


class Program:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.blocking = [PER_THREAD, *(int(gpu.new_stream(blocking=True)) for _ in range(2))]
        self.streams = [LEGACY, LEGACY, *self.blocking, *(int(gpu.new_stream()) for _ in range(2))]
        self.cell, self.spare = gpu.alloc(8), gpu.alloc(8)
        self.event = ok(cu.cuEventCreate(2))
        self.expected = 0
        self.stream = LEGACY
        ok(cu.cuMemsetD8(self.cell, 0, 8))
        side = gpu.new_stream()
        gpu.kernel("step")
        graph = gpu.capture(
            side, lambda: [gpu.launch("step", side, self.cell, *each) for each in ((4, 0), (5, 200_000))]
        )
        self.graph = ok(cu.cuGraphInstantiate(graph, 0))

    def fold(self, value):
        self.expected = (self.expected * 31 + value) % 2**64

    def switch(self, target):
        source, self.stream = self.stream, target
        pair = {source, target}
        if len(pair) == 1 or (LEGACY in pair and pair & set(self.blocking)):
            return
        how = self.rng.randrange(5)
        if how == 0:
            ok(cu.cuStreamSynchronize(source))
        elif how == 1:
            while cu.cuStreamQuery(source)[0] == cu.CUresult.CUDA_ERROR_NOT_READY:
                time.sleep(0.0001)
        else:
            ok(cu.cuEventRecord(self.event, source))
            ok(cu.cuEventSynchronize(self.event) if how == 2 else cu.cuStreamWaitEvent(target, self.event, 0))

    def kernel(self):
        value = self.rng.randrange(1000)
        gpu.launch("step", self.stream, self.cell, value, self.rng.choice([0, 500_000]))
        self.fold(value)

    def kernel_on(self, stream):
        self.switch(stream)
        self.kernel()

    def replay(self):
        ok(cu.cuGraphLaunch(self.graph, self.stream))
        self.fold(4)
        self.fold(5)

    def copy_out_and_back(self):
        ok(cu.cuMemcpyDtoDAsync(self.spare, self.cell, 8, self.stream))
        gpu.launch("step", self.stream, self.cell, 1, 100_000)
        ok(cu.cuMemcpyDtoDAsync(self.cell, self.spare, 8, self.stream))

    def check_with_synchronous_copy(self):
        self.switch(LEGACY)
        value = bytearray(8)
        ok(cu.cuMemcpyDtoH(value, self.cell, 8))
        assert struct.unpack("<Q", value)[0] == self.expected

    def use_a_short_lived_stream(self):
        self.kernel_on(LEGACY)
        self.stream = int(gpu.new_stream(blocking=True))
        self.kernel()
        ok(cu.cuStreamDestroy(self.stream))
        self.stream = LEGACY
        self.kernel()

    def use_another_threads_stream(self):
        self.kernel_on(LEGACY)
        context = ok(cu.cuCtxGetCurrent())
        self.stream = PER_THREAD
        thread = threading.Thread(target=lambda: (ok(cu.cuCtxSetCurrent(context)), self.kernel()))
        thread.start()
        thread.join()
        self.stream = LEGACY
        self.kernel()

    def run(self, steps):
        rare = [self.check_with_synchronous_copy, self.use_a_short_lived_stream, self.use_another_threads_stream]
        actions = [self.kernel] * 8 + [self.replay, self.copy_out_and_back] * 2 + rare
        for _ in range(steps):
            if self.rng.random() < 0.6:
                self.switch(self.rng.choice(self.streams))
            self.rng.choice(actions)()
        self.check_with_synchronous_copy()
        return self.expected


def run_program(seed, steps):
    return Program(seed).run(steps)


@pytest.mark.contract
@pytest.mark.parametrize("seed", [1, 2])
def test_order_holds_on_a_fence(pages, guest, seed):
    unfenced = guest.call(run_program, seed, 600)
    pages.set_fence(0b11)
    assert guest.call(run_program, seed, 600) == unfenced
    assert pages.unfenced_launches == 0


@pytest.mark.contract
@pytest.mark.parametrize("paced", [False, True])
def test_order_holds_while_the_fence_keeps_moving(pages, guest, paced):
    still = guest.call(run_program, 3, 2000)
    if paced:
        pages.pace(limit_percent=70)
    rng = random.Random(3)
    pages.set_fence(0b11)
    guest.send(run_program, 3, 2000)
    while not select.select([guest.process.stdout], [], [], 0.002)[0]:
        pages.set_fence(rng.choice([0, 0b11, 0b1100, 0b110001]))
    assert guest.receive() == still


def queries_beside_a_long_kernel():
    """What a finished and a busy stream answer, for each kind of stream that is busy."""
    answers = []
    for busy, other in ((LEGACY, gpu.new_stream(blocking=True)), (gpu.new_stream(blocking=True), LEGACY)):
        gpu.launch("nothing", other)
        ok(cu.cuStreamSynchronize(other))
        gpu.launch("spin", busy, 1_000_000_000)
        answers.append([int(cu.cuStreamQuery(stream)[0]) for stream in (other, busy)])
        ok(cu.cuCtxSynchronize())
    return answers


@pytest.mark.contract
def test_a_fence_changes_no_answer_to_a_query(pages, guest):
    unfenced = guest.call(queries_beside_a_long_kernel)
    pages.set_fence(0b11)
    assert guest.call(queries_beside_a_long_kernel) == unfenced


def launch_from_many_threads(threads, each):
    """Launches into one stream are in some order, so equal steps have only one result."""
    context, stream, cell = ok(cu.cuCtxGetCurrent()), gpu.new_stream(), gpu.alloc(8)
    ok(cu.cuMemsetD8Async(cell, 0, 8, stream))
    gpu.kernel("step")

    def work():
        ok(cu.cuCtxSetCurrent(context))
        for step in range(each):
            gpu.launch("step", stream, cell, 1, 0)
            if step % 7 == 0:
                cu.cuStreamQuery(stream)

    workers = [threading.Thread(target=work) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    value = ctypes.c_uint64()
    ok(cu.cuMemcpyDtoHAsync(ctypes.addressof(value), cell, 8, stream))
    ok(cu.cuStreamSynchronize(stream))
    return value.value


@pytest.mark.contract
def test_threads_sharing_a_stream_lose_no_work(pages, guest):
    pages.set_fence(0b11)
    assert guest.call(launch_from_many_threads, 4, 500) == (31**2000 - 1) // 30 % 2**64
