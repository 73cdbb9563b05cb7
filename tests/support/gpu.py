"""Everyday CUDA and NVML steps, for agents to run. They go through NVIDIA's own Python clients."""

import ctypes
import functools
import threading
from pathlib import Path

import pynvml
from cuda.bindings import driver as cu

MiB = 1 << 20
GiB = 1 << 30
OUT_OF_MEMORY = 2


class CudaError(Exception):
    def __init__(self, code):
        super().__init__(repr(code))
        self.code = int(code)


def ok(result):
    """Unpacks what a cuda-bindings call returns."""
    code, *values = result
    if code != cu.CUresult.CUDA_SUCCESS:
        raise CudaError(code)
    return values[0] if len(values) == 1 else values or None


def code_of(action, *args):
    try:
        action(*args)
    except CudaError as error:
        return error.code
    return 0


def init():
    return int(cu.cuInit(0)[0])


def start(device=0):
    """Makes a device's primary context current."""
    ok(cu.cuInit(0))
    context = ok(cu.cuDevicePrimaryCtxRetain(device))
    ok(cu.cuCtxSetCurrent(context))
    return int(context)


def try_start(device=0):
    return code_of(start, device)


def alloc(size):
    return int(ok(cu.cuMemAlloc(size)))


def try_alloc(size):
    return int(cu.cuMemAlloc(size)[0])


def free(address):
    return int(cu.cuMemFree(address)[0])


def memory():
    free_bytes, total = ok(cu.cuMemGetInfo())
    return {"free": free_bytes, "total": total}


def used():
    free_bytes, total = ok(cu.cuMemGetInfo())
    return total - free_bytes


def fill_up():
    """Takes all that is free, and returns by how much it was refused too early."""
    page = 2 * MiB
    start()
    alloc(memory()["free"] - 64 * MiB)
    while try_alloc(page) == 0:
        pass
    return memory()["free"] // page * page


def write(address, text):
    ok(cu.cuMemcpyHtoD(address, text.encode(), len(text)))


def read(address, length):
    buffer = bytearray(length)
    ok(cu.cuMemcpyDtoH(buffer, address, length))
    return buffer.decode()


def inject(faults):
    """Sets the simulated driver's faults for this process."""
    assert ctypes.CDLL("libcuda.so.1").tranche_sim_inject(faults.encode()) == 0


@functools.cache
def nvml_device(index=0):
    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByIndex(index)


def nvml_used(index=0):
    return pynvml.nvmlDeviceGetMemoryInfo(nvml_device(index), version=pynvml.nvmlMemory_v2).used


def nvml_processes(index=0):
    return [[p.pid, p.usedGpuMemory] for p in pynvml.nvmlDeviceGetComputeRunningProcesses(nvml_device(index))]


def nvml_uuids():
    pynvml.nvmlInit()
    return [pynvml.nvmlDeviceGetUUID(nvml_device(index)) for index in range(pynvml.nvmlDeviceGetCount())]


@functools.cache
def _module(context):
    return ok(cu.cuModuleLoadData((Path(__file__).parents[1] / "contract" / "kernels.ptx").read_bytes() + b"\0"))


def forget_modules():
    """A new context may have an old one's handle."""
    _module.cache_clear()


def kernel(name):
    return ok(cu.cuModuleGetFunction(_module(int(ok(cu.cuCtxGetCurrent()))), name.encode()))


def arguments(*values):
    return (values, (ctypes.c_uint64,) * len(values)) if values else 0


def launch(name, stream, *values, blocks=1, threads=1):
    ok(cu.cuLaunchKernel(kernel(name), blocks, 1, 1, threads, 1, 1, 0, stream, arguments(*values), 0))


def new_stream(blocking=False):
    return ok(cu.cuStreamCreate(0 if blocking else 1))


def capture(stream, record):
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    record()
    return ok(cu.cuStreamEndCapture(stream))


class Flag:
    """A word of host memory that streams wait for. It sets itself in the end, so that a deadlock fails and ends."""

    def __init__(self, rescue_s=20):
        host = ok(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        self.address = ok(cu.cuMemHostGetDevicePointer(host, 0))
        self._word = ctypes.c_uint32.from_address(host)
        self._word.value = 0
        self._rescue = threading.Timer(rescue_s, self.set, [2])
        self._rescue.daemon = True
        self._rescue.start()

    def block(self, stream):
        ok(cu.cuStreamWaitValue32(stream, self.address, 1, 0))

    def set(self, value=1):
        """Returns whether it came before the rescue."""
        self._rescue.cancel()
        in_time, self._word.value = self._word.value == 0, value
        return in_time
