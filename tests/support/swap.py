"""Suspends and resumes partitions, and for agents, fills device memory and reads it back."""

import ctypes
import hashlib
import random
import re
import time
from pathlib import Path

from cuda.bindings import driver as cu

from support import gpu
from support.gpu import ok
from support.pages import COUNT, DRAIN, MOVE_OUT, RUN
from support.tranche import eventually

flags = []


def succeed(tranche, verb, name):
    result = tranche.cli(verb, name)
    assert result.returncode == 0, result.stderr
    return tranche.status(name)


def suspend(tranche, name="job"):
    status = succeed(tranche, "suspend", name)
    assert (status["state"], status["suspension"]["phase"]) == ("Suspended", "Suspended")
    return status["suspension"]


def resume(tranche, name="job"):
    status = succeed(tranche, "resume", name)
    assert (status["state"], status["suspension"]) == ("Running", None)


def obey(pages, *steps):
    """For a partition with no daemon and one process."""
    for step in steps:
        pages.order(step)
        eventually(lambda: pages.failure_of(0) is not None)
        assert pages.failure_of(0) == 0


def give_random_orders(pages, count):
    """Waits for no answer, so they meet the processes at any step."""
    choices = random.Random(1)
    for _ in range(count):
        pages.order(choices.choice([RUN, RUN, COUNT, DRAIN, MOVE_OUT, MOVE_OUT]), drain_s=choices.choice([0.002, 60]))
        time.sleep(choices.random() ** 3 * 0.03)


def block_a_stream():
    flags.append(gpu.Flag(rescue_s=60))
    flags[-1].block(gpu.new_stream())


def unblock():
    return flags.pop().set()


def register_for_rdma(address):
    one, sync_memops = ctypes.c_uint(1), 6
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuPointerSetAttribute(ctypes.byref(one), sync_memops, ctypes.c_uint64(address)) == 0


def host_bytes_of(pid, figure="VmRSS"):
    lines = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(lines[figure].split()[0]) << 10


def copy_bytes_of(pid):
    """The largest mapping of the kind that holds a copy: kept out of children and core dumps."""
    mappings = re.findall(r"^Size: +(\d+) kB$.*?^VmFlags:([^\n]*)", Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S)
    return max((int(kib) << 10 for kib, flags in mappings if {"dc", "dd"} <= set(flags.split())), default=0)


def fill(address, size, seed=None):
    """Returns what `digests` takes and what it must give. No two addresses get the same bytes."""
    data = random.Random(seed or address).randbytes(size)
    ok(cu.cuMemcpyHtoD(address, data, size))
    return [address, size, hashlib.sha256(data).hexdigest()]


def filled(*sizes):
    gpu.start()
    return [fill(gpu.alloc(size), size) for size in sizes]


def digests(blocks):
    def digest(address, size):
        data = bytearray(size)
        ok(cu.cuMemcpyDtoH(data, address, size))
        return hashlib.sha256(data).hexdigest()

    return [[address, size, digest(address, size)] for address, size, _ in blocks]


def is_intact(agent, blocks):
    return agent.call(digests, blocks) == blocks
