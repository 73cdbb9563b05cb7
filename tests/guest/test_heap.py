"""cuMemAlloc memory is mapped by the guest, and still behaves as the driver's own does."""

import ctypes
import itertools
import os
import signal
import threading

import pytest
from cuda.bindings import driver as cu

from support import gpu, routes
from support.gpu import GiB, MiB, ok
from support.tranche import eventually, thread_states

SIZES = [1000, 5 * MiB + 1]


def describe(size):
    gpu.alloc(700)
    address = gpu.alloc(size)
    inside = address + size - 1

    def attribute(name):
        return int(
            ok(cu.cuPointerGetAttribute(getattr(cu.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}"), inside))
        )

    base, length = ok(cu.cuMemGetAddressRange(inside))
    one = ctypes.c_uint(1)
    driver = ctypes.CDLL("libcuda.so.1")
    return {
        "aligned": address % 512 == 0,
        "range": [int(base) - address, length],
        "range attributes": [attribute("RANGE_START_ADDR") - address, attribute("RANGE_SIZE")],
        "own context": attribute("CONTEXT") == int(ok(cu.cuCtxGetCurrent())),
        "flags": [attribute(name) for name in ("MEMORY_TYPE", "IS_MANAGED", "IS_LEGACY_CUDA_IPC_CAPABLE")],
        "set sync": driver.cuPointerSetAttribute(ctypes.byref(one), 6, ctypes.c_uint64(address)),
        "sync": attribute("SYNC_MEMOPS"),
        "is mapped memory": cu.cuMemRetainAllocationHandle(address)[0] == cu.CUresult.CUDA_SUCCESS,
        "pitch": ok(cu.cuMemAllocPitch(size % 4096, 3, 4))[1],
        "errors": [gpu.try_alloc(0), gpu.free(0), int(cu.cuMemAllocPitch(100, 3, 5)[0])],
        "free async": int(cu.cuMemFreeAsync(address, 0)[0]),
    }


@pytest.mark.contract
@pytest.mark.parametrize("size", SIZES)
def test_pointers_answer_as_they_do_without_tranche(guest, driver_env, start_agent, size):
    native = start_agent(driver_env)
    native.call(gpu.start)
    assert guest.call(describe, size) == native.call(describe, size)


def allocate_small(count, size):
    addresses = sorted(gpu.alloc(size) for _ in range(count))
    return min(b - a for a, b in itertools.pairwise(addresses))


@pytest.mark.contract
def test_small_blocks_share_pages(guest):
    before = guest.call(gpu.used)
    assert guest.call(allocate_small, 4096, 1000) == 1024
    assert guest.call(gpu.used) - before == 4 * MiB


def export(address):
    handle = (ctypes.c_char * 64)()
    assert ctypes.CDLL("libcuda.so.1").cuIpcGetMemHandle(handle, ctypes.c_uint64(address)) == 0
    return bytes(handle).hex()


def open_handle(text):
    handle = cu.CUipcMemHandle()
    ctypes.memmove(handle.getPtr(), bytes.fromhex(text), 64)
    code, address = cu.cuIpcOpenMemHandle(handle, 1)
    return int(code), int(address or 0)


def close_handle(address):
    return int(cu.cuIpcCloseMemHandle(address)[0])


@pytest.fixture
def sibling(pages, driver_env, start_agent):
    agent = start_agent(driver_env | pages.env)
    agent.call(gpu.start)
    return agent


@pytest.mark.contract
@pytest.mark.parametrize("size", SIZES)
def test_ipc_shares_a_block_and_charges_it_once(guest, sibling, size):
    guest.call(gpu.alloc, 700)
    address = guest.call(gpu.alloc, size)
    guest.call(gpu.write, address, "from the owner")
    handle = guest.call(export, address)
    assert guest.call(export, address + 8) == handle
    before = sibling.call(gpu.used)

    code, opened = sibling.call(open_handle, handle)

    assert code == 0
    assert sibling.call(open_handle, handle) == [0, opened]
    assert sibling.call(gpu.used) - before <= 2 * MiB  # page tables
    assert sibling.call(gpu.read, opened, 14) == "from the owner"
    assert sibling.call(close_handle, opened) == 0
    sibling.call(gpu.write, opened, "from a sibling")
    assert sibling.call(close_handle, opened) == 0
    assert guest.call(gpu.read, address, 14) == "from a sibling"
    assert sibling.call(close_handle, opened) != 0


@pytest.mark.contract
def test_ipc_refuses_handles_that_are_stale_damaged_or_the_callers_own(guest, sibling):
    address = guest.call(gpu.alloc, 4 * MiB)
    handle = guest.call(export, address)
    assert guest.call(open_handle, handle)[0] == cu.CUresult.CUDA_ERROR_INVALID_CONTEXT
    assert sibling.call(open_handle, handle[:32] + "00" * 16 + handle[64:])[0] == cu.CUresult.CUDA_ERROR_INVALID_HANDLE
    guest.call(gpu.free, address)
    live = guest.call(export, guest.call(gpu.alloc, 4 * MiB))
    assert sibling.call(open_handle, handle)[0] == cu.CUresult.CUDA_ERROR_INVALID_HANDLE
    guest.close()
    assert sibling.call(open_handle, live)[0] == cu.CUresult.CUDA_ERROR_INVALID_HANDLE


@pytest.mark.contract
def test_ipc_opens_a_handle_from_a_program_outside_tranche(guest, driver_env, start_agent):
    native = start_agent(driver_env)
    native.call(gpu.start)
    address = native.call(gpu.alloc, 4 * MiB)
    native.call(gpu.write, address, "native")
    code, opened = guest.call(open_handle, native.call(export, address))
    assert (code, guest.call(gpu.read, opened, 6), guest.call(close_handle, opened)) == (0, "native", 0)


@pytest.mark.contract
def test_importer_is_charged_for_a_block_that_outlives_its_owner(guest, sibling):
    _, opened = sibling.call(open_handle, guest.call(export, guest.call(gpu.alloc, 2 * GiB)))
    guest.close()
    eventually(lambda: 2 * GiB < sibling.call(gpu.used) < 3 * GiB)
    assert sibling.call(gpu.try_alloc, 2 * GiB) == gpu.OUT_OF_MEMORY
    assert sibling.call(close_handle, opened) == 0
    assert sibling.call(gpu.try_alloc, 2 * GiB) == 0


@pytest.mark.contract
@pytest.mark.parametrize("first", [0, 1])
def test_an_orphaned_block_is_charged_once_until_its_last_importer_closes_it(
    guest, pages, driver_env, start_agent, first
):
    importers = [start_agent(driver_env | pages.env) for _ in range(2)]
    handle = guest.call(export, guest.call(gpu.alloc, 2 * GiB))
    for importer in importers:
        importer.call(gpu.start)
    opened = [importer.call(open_handle, handle)[1] for importer in importers]
    guest.close()
    eventually(lambda: all(2 * GiB < importer.call(gpu.used) < 7 * GiB // 2 for importer in importers))
    last = 1 - first
    assert importers[first].call(close_handle, opened[first]) == 0
    assert importers[last].call(gpu.try_alloc, 2 * GiB) == gpu.OUT_OF_MEMORY
    assert importers[last].call(close_handle, opened[last]) == 0
    assert importers[last].call(gpu.try_alloc, 2 * GiB) == 0


def allocate_as_it_dies(owner, size):
    """The guest's threads get the processor only when this one leaves it."""
    core = {min(os.sched_getaffinity(0))}
    for thread in map(int, os.listdir("/proc/self/task")):
        os.sched_setaffinity(thread, core)
        if thread != threading.get_native_id():
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    os.kill(owner, signal.SIGKILL)
    while not thread_states(owner) <= set("ZX"):
        pass
    return gpu.try_alloc(size)


def test_an_importer_cannot_take_the_room_of_a_block_whose_owner_has_just_died(guest, sibling):
    sibling.call(open_handle, guest.call(export, guest.call(gpu.alloc, 2 * GiB)))
    assert sibling.call(allocate_as_it_dies, guest.pid, 2 * GiB) == gpu.OUT_OF_MEMORY


def load_global(size):
    ptx = f".version 8.0\n.target sm_80\n.address_size 64\n.visible .global .align 1 .b8 big[{size}];\n\0"
    ok(cu.cuModuleLoadData(ptx.encode()))


def test_code_that_is_loaded_later_is_charged_on_top_of_an_orphaned_block(guest, sibling):
    sibling.call(open_handle, guest.call(export, guest.call(gpu.alloc, GiB)))
    guest.close()
    eventually(lambda: GiB < sibling.call(gpu.used) < 2 * GiB)
    sibling.call(load_global, 1000 * MiB)
    assert sibling.call(gpu.try_alloc, 2 * GiB) == gpu.OUT_OF_MEMORY


def close_during_capture(address):
    busy, captured = gpu.new_stream(), gpu.new_stream()
    gpu.launch("step", busy, address, 1, 200_000_000)
    ok(cu.cuStreamBeginCapture(captured, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    return close_handle(address), int(cu.cuStreamEndCapture(captured)[0]), int(cu.cuStreamSynchronize(busy)[0])


def test_closing_a_handle_during_a_capture_leaves_it_mapped_for_running_kernels(guest, sibling):
    _, opened = sibling.call(open_handle, guest.call(export, guest.call(gpu.alloc, 4 * MiB)))
    assert sibling.call(close_during_capture, opened) == [0, 0, 0]


def free_behind_a_wait():
    stream, flag = gpu.new_stream(), ok(cu.cuMemHostAlloc(8, 2))
    ctypes.memset(flag, 0, 8)
    before = gpu.used()
    address = gpu.alloc(64 * MiB)
    ok(cu.cuStreamWaitValue32(stream, ok(cu.cuMemHostGetDevicePointer(flag, 0)), 1, 0))
    ok(cu.cuMemFreeAsync(address, stream))
    waiting = gpu.used() - before
    ctypes.memset(flag, 1, 1)
    ok(cu.cuStreamSynchronize(stream))
    return waiting, gpu.used() - before


def test_asynchronous_free_happens_in_stream_order_and_does_not_block(guest):
    assert guest.call(free_behind_a_wait) == [64 * MiB, 0]


def capture_while_another_thread_frees(captures):
    context, stream, done = ok(cu.cuCtxGetCurrent()), gpu.new_stream(), threading.Event()

    def churn():
        ok(cu.cuCtxSetCurrent(context))
        while not done.is_set():
            gpu.free(gpu.alloc(512))

    gpu.kernel("nothing")
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(captures):
            ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
            gpu.launch("nothing", stream)
            ok(cu.cuGraphDestroy(ok(cu.cuStreamEndCapture(stream))))
    finally:
        done.set()
        thread.join()
    return captures


def test_free_never_invalidates_another_threads_capture(guest):
    assert guest.call(capture_while_another_thread_frees, 30_000) == 30_000


def read_after_reset():
    ok(cu.cuInit(0))
    ok(cu.cuCtxCreate(None, 0, 0))
    address = gpu.alloc(MiB)
    gpu.write(address, "kept")
    ok(cu.cuDevicePrimaryCtxReset(0))
    return gpu.read(address, 4)


@pytest.mark.contract
def test_reset_spares_a_created_context_on_a_fence(pages, driver_env, start_agent):
    pages.set_fence(0b11)
    assert start_agent(driver_env | pages.env).call(read_after_reset) == "kept"


def free_under_a_running_kernel():
    stream = gpu.new_stream()
    cell = gpu.alloc(4 * MiB)
    gpu.launch("step", stream, cell, 1, 50_000_000)
    return gpu.free(cell), int(cu.cuStreamQuery(stream)[0])


@pytest.mark.contract
def test_free_waits_for_kernels(guest):
    assert guest.call(free_under_a_running_kernel) == [0, 0]


def free_during_capture():
    stream = gpu.new_stream()
    before = gpu.used()
    address = gpu.alloc(64 * MiB)
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    code = gpu.free(address)
    return code, int(cu.cuStreamEndCapture(stream)[0]), gpu.used() - before


@pytest.mark.contract
def test_free_does_not_invalidate_a_capture(guest):
    assert guest.call(free_during_capture) == [0, 0, 0]


def use_after_context_ends(how):
    ok(cu.cuInit(0))
    if how == "destroy":
        context = ok(cu.cuCtxCreate(None, 0, 0))
    else:
        gpu.start()
    for route in ("plain", "array", "managed"):
        routes.ROUTES[route](64 * MiB)
    gpu.launch("nothing", 0)
    gpu._module.cache_clear()
    holding = gpu.nvml_used()
    if how == "destroy":
        ok(cu.cuCtxDestroy(context))
    else:
        ok(cu.cuDevicePrimaryCtxReset(0) if how == "reset" else cu.cuDevicePrimaryCtxRelease(0))
    return holding > 192 * MiB, gpu.nvml_used(), sum(size for _, size in gpu.nvml_processes())


@pytest.mark.contract
@pytest.mark.parametrize("fence", [0, 0b11])
@pytest.mark.parametrize("how", ["release", "reset", "destroy"])
def test_ending_a_context_frees_and_credits_everything(pages, driver_env, start_agent, how, fence):
    if fence:
        pages.set_fence(fence)
    agent = start_agent(driver_env | pages.env)
    for _ in range(2):
        assert agent.call(use_after_context_ends, how) == [True, 0, 0]


def peer_access():
    owner = gpu.start(1)
    earlier = gpu.alloc(4 * MiB)
    gpu.start(0)
    location = cu.CUmemLocation()
    location.type, location.id = routes.DEVICE, 0
    seen = [int(ok(cu.cuMemGetAccess(location, earlier)))]
    ok(cu.cuCtxEnablePeerAccess(cu.CUcontext(owner), 0))
    gpu.start(1)
    later = gpu.alloc(4 * MiB)
    gpu.start(0)
    seen += [int(ok(cu.cuMemGetAccess(location, address))) for address in (earlier, later)]
    ok(cu.cuCtxDisablePeerAccess(cu.CUcontext(owner)))
    return [*seen, int(ok(cu.cuMemGetAccess(location, later)))]


def test_peer_access_reaches_earlier_and_later_blocks(make_tranche):
    assert make_tranche("h100x2").agent("--memory", "2Gi", "--gpus", "2").call(peer_access) == [0, 3, 3, 0]


def test_card_without_vmm_falls_back_to_the_drivers_allocator(make_tranche):
    agent = make_tranche(env={"TRANCHE_SIM_WITHOUT": "vmm"}).agent("--memory", "2Gi")
    agent.call(gpu.start)
    assert [agent.call(gpu.try_alloc, GiB) for _ in range(2)] == [0, gpu.OUT_OF_MEMORY]
