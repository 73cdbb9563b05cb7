"""For agents: which SMs a launch or a graph runs on."""

from cuda.bindings import driver as cu

from support import gpu
from support.gpu import MiB, ok

TWO_GROUPS, THREE_OTHERS = 0b00011, 0b11100
GRID = {"blocks": 4096, "threads": 256}
state = {}


def marks():
    if "marks" not in state:
        state["marks"] = gpu.alloc(256)
    return state["marks"]


def sms_marked_by(work):
    ok(cu.cuMemsetD8(marks(), 0, 256))
    ok(cu.cuCtxSynchronize())
    work()
    ok(cu.cuCtxSynchronize())
    return [sm for sm, mark in enumerate(gpu.read(marks(), 256)) if mark != "\0"]


def mark(stream):
    gpu.launch("mark_sms", stream, marks(), **GRID)


def captured(record):
    stream = gpu.new_stream()
    marks(), gpu.kernel("mark_sms")
    return gpu.capture(stream, lambda: record(stream))


def with_scratch_memory(stream):
    address = ok(cu.cuMemAllocAsync(MiB, stream))
    mark(stream)
    ok(cu.cuMemFreeAsync(address, stream))


def keep_graph():
    state["graph"] = captured(mark)
    state["exec"] = ok(cu.cuGraphInstantiate(state["graph"], 0))


def sms_of_kept_graph():
    return len(sms_marked_by(lambda: ok(cu.cuGraphLaunch(state["exec"], 0))))


def sms_now():
    return len(sms_marked_by(lambda: mark(0)))
