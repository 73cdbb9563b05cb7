"""Short forms of the driver calls that many tests need, over NVIDIA's own bindings."""

import ctypes
import functools
import os
import time
from pathlib import Path

import pynvml
from cuda.bindings import driver as cu

MIB = 1 << 20
GIB = 1 << 30
MS = 1_000_000
PTX = (Path(__file__).parent / "kernels.ptx").read_bytes()
NON_BLOCKING = 1
RELAXED = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
POSIX_FD = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
SM_RESOURCE = cu.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM


def ok(answer):
    """The results of a call that must succeed."""
    assert answer[0] == 0, answer[0].name
    return answer[1] if len(answer) == 2 else answer[1:]


def error(answer):
    """The name of a call's result, without its prefix."""
    return answer[0].name.removeprefix("CUDA_").removeprefix("ERROR_")


def order(*addends):
    """What a zeroed cell holds after `step` has run with each of these in turn."""
    return functools.reduce(lambda value, addend: (value * 31 + addend) % 2**64, addends, 0)


def words(*values):
    return tuple(int(value) for value in values), (ctypes.c_uint64,) * len(values)


def pointer_attribute(name, address):
    return ok(cu.cuPointerGetAttribute(getattr(cu.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}"), address))


def device_attribute(name):
    return ok(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), 0))


def on_device(location, device=0):
    location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    location.id = device


def vmm_properties(device=0):
    properties = cu.CUmemAllocationProp()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.requestedHandleTypes = POSIX_FD
    on_device(properties.location, device)
    return properties


def grant_access(address, size, device=0):
    access = cu.CUmemAccessDesc()
    on_device(access.location, device)
    access.flags = cu.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    ok(cu.cuMemSetAccess(address, size, [access], 1))


def map_handle(handle, size):
    address = ok(cu.cuMemAddressReserve(size, 0, 0, 0))
    ok(cu.cuMemMap(address, size, 0, handle, 0))
    grant_access(address, size)
    return int(address)


def read(address, size):
    data = bytearray(size)
    ok(cu.cuMemcpyDtoH(data, address, size))
    return bytes(data)


def write(address, data):
    ok(cu.cuMemcpyHtoD(address, data, len(data)))
    ok(cu.cuCtxSynchronize())


class Card:
    """Device 0. Nothing is initialised until it is asked for."""

    def __init__(self):
        self.context = None
        self.streams = []

    def start(self):
        ok(cu.cuInit(0))
        if self.context is None:
            self.context = ok(cu.cuDevicePrimaryCtxRetain(0))
            ok(cu.cuCtxSetCurrent(self.context))
            module = ok(cu.cuModuleLoadData(PTX + b"\0"))
            names = ("nothing", "spin", "mark_sms", "step")
            self.kernels = {name: ok(cu.cuModuleGetFunction(module, name.encode())) for name in names}
        ok(cu.cuCtxSetCurrent(self.context))
        # A real card has few hardware queues, and streams that share one cannot overtake each other.
        while self.streams:
            ok(cu.cuStreamDestroy(self.streams.pop()))

    def drain(self):
        if self.context is not None:
            cu.cuCtxSetCurrent(self.context)
            cu.cuCtxSynchronize()

    @functools.cached_property
    def uuid(self):
        ok(cu.cuInit(0))
        digits = bytes(ok(cu.cuDeviceGetUuid(0)).bytes).hex()
        return f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"

    @functools.cached_property
    def nvml(self):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(self.uuid)

    def processes(self):
        return {use.pid: use.usedGpuMemory for use in pynvml.nvmlDeviceGetComputeRunningProcesses(self.nvml)}

    def held(self):
        """This process's figure in NVML, which others on the card do not disturb."""
        return self.processes()[os.getpid()]

    def used(self):
        return pynvml.nvmlDeviceGetMemoryInfo(self.nvml, pynvml.nvmlMemory_v2).used

    def zeroed(self, size=8):
        address = int(ok(cu.cuMemAlloc(size)))
        write(address, bytes(size))
        return address

    def value(self, cell):
        ok(cu.cuCtxSynchronize())
        return int.from_bytes(read(cell, 8), "little")

    def stream(self, flags=NON_BLOCKING):
        self.streams.append(ok(cu.cuStreamCreate(flags)))
        return self.streams[-1]

    def launch(self, name, stream, *arguments, blocks=1, threads=1):
        kernel = self.kernels[name]
        ok(cu.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, words(*arguments) if arguments else 0, 0))

    def step(self, stream, cell, addend, ms=0):
        self.launch("step", stream, cell, addend, ms * MS)

    def mark(self, stream, seen):
        self.launch("mark_sms", stream, seen, blocks=8192, threads=256)

    def marked(self, seen):
        """The SMs that `mark` has run on since the last time."""
        ok(cu.cuCtxSynchronize())
        found = {sm for sm, flag in enumerate(read(seen, 256)) if flag}
        write(seen, bytes(256))
        return found

    def capture(self, stream, record):
        ok(cu.cuStreamBeginCapture(stream, RELAXED))
        record()
        return ok(cu.cuStreamEndCapture(stream))

    def groups(self):
        """The card's SMs, split by 8: the groups, and what is left over."""
        whole = ok(cu.cuDeviceGetDevResource(0, SM_RESOURCE))
        groups, count, rest = ok(cu.cuDevSmResourceSplitByCount(whole.sm.smCount // 8, whole, 0, 8))
        return groups[:count], rest

    def green(self, groups):
        return ok(cu.cuGreenCtxCreate(ok(cu.cuDevResourceGenerateDesc(groups, len(groups))), 0, 1))


class Gate:
    """Holds a stream back until the block ends, so that a test of what may overtake it does not depend on timing."""

    def __init__(self, stream):
        self.stream = stream

    def __enter__(self):
        host = ok(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        self.flag = ctypes.c_uint32.from_address(host)
        self.flag.value = 0
        ok(cu.cuStreamWaitValue32(self.stream, ok(cu.cuMemHostGetDevicePointer(host, 0)), 1, 0))

    def __exit__(self, *_):
        self.flag.value = 1


def finishes(stream):
    """Polls where a synchronisation could hang behind a gate."""
    deadline = time.monotonic() + 10
    while error(cu.cuStreamQuery(stream)) == "NOT_READY" and time.monotonic() < deadline:
        time.sleep(0.001)
    return error(cu.cuStreamQuery(stream)) == "SUCCESS"
