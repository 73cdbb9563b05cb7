"""What only the simulator offers: models, several cards, missing features and injected faults."""

import ctypes
import mmap
import os
import subprocess
import time

import pynvml
import pytest
from cuda.bindings import driver as cu

from contract.card import (
    GIB,
    MIB,
    SM_RESOURCE,
    device_attribute,
    error,
    grant_access,
    map_handle,
    ok,
    read,
    vmm_properties,
    write,
)


def describe(card):
    memory = pynvml.nvmlDeviceGetMemoryInfo(card.nvml, pynvml.nvmlMemory_v2)
    groups, rest = card.groups()
    gpm = bool(pynvml.nvmlGpmQueryDeviceSupport(card.nvml).isSupportedDevice)
    return memory.total, memory.reserved, len(groups), rest.sm.smCount, gpm


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("h100", (85520809984, 503316480, 15, 12, True)),
        ("h200", (143771 * MIB, 616 * MIB, 15, 12, True)),
        ("a100-40", (40960 * MIB, 520 * MIB, 13, 4, False)),
        ("l4", (23034 * MIB, 470 * MIB, 7, 2, False)),
        ("test16", (16384 * MIB, 400 * MIB, 15, 12, True)),
    ],
)
def test_models(spawn, model, expected):
    assert spawn({"TRANCHE_SIMULATE": model}).call(describe) == expected


def initialise_both(card):
    return error(cu.cuInit(0)), ctypes.CDLL("libnvidia-ml.so.1").nvmlInit_v2()


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({"TRANCHE_SIMULATE": "h1000"}, 'TRANCHE_SIMULATE is "h1000"; use h100, '),
        ({"TRANCHE_SIMULATE": "h100x0"}, "MODELxN"),
        ({"TRANCHE_SIMULATE": "h100x17"}, "up to 16 cards"),
        ({"TRANCHE_SIMULATE": "h100x2"}, "holds other cards"),
        ({"TRANCHE_SIMULATE": "l4"}, "holds other cards"),
        ({"TRANCHE_SIM_DIR": ""}, "TRANCHE_SIM_DIR is not set"),
        ({"TRANCHE_SIM_WITHOUT": "mig"}, 'TRANCHE_SIM_WITHOUT names "mig"'),
    ],
)
def test_a_bad_setting_fails_each_library_with_one_line(spawn, env, complaint):
    assert spawn().call(initialise_both) == ("SUCCESS", 0)
    process = spawn(env, stderr=subprocess.PIPE)
    assert process.call(initialise_both) == ("NO_DEVICE", pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
    process.close()
    with process.popen.stderr as messages:
        assert [complaint in line for line in messages] == [True, True]


def features(card):
    card.start()
    return {
        "vmm": (
            device_attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"),
            error(cu.cuMemCreate(GIB, vmm_properties(), 0)),
        ),
        "green": error(cu.cuDeviceGetDevResource(0, SM_RESOURCE)),
        "gpm": pynvml.nvmlGpmQueryDeviceSupport(card.nvml).isSupportedDevice,
    }


@pytest.mark.parametrize(("name", "answer"), [("vmm", (0, "NOT_SUPPORTED")), ("green", "NOT_SUPPORTED"), ("gpm", 0)])
def test_one_feature_can_be_removed(spawn, name, answer):
    complete = {"vmm": (1, "SUCCESS"), "green": "SUCCESS", "gpm": 1}
    assert spawn({"TRANCHE_SIM_WITHOUT": name}).call(features) == complete | {name: answer}


def charged_cards(card, visible):
    """The card that each visible device's memory lands on, with no context anywhere."""
    pynvml.nvmlInit()
    cards = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    os.environ["CUDA_VISIBLE_DEVICES"] = visible.format(*map(pynvml.nvmlDeviceGetUUID, cards))
    if error(cu.cuInit(0)) == "NO_DEVICE":
        return []
    landed = []
    for device in range(ok(cu.cuDeviceGetCount())):
        handle = ok(cu.cuMemCreate(GIB, vmm_properties(device), 0))
        used = [pynvml.nvmlDeviceGetMemoryInfo(one, pynvml.nvmlMemory_v2).used for one in cards]
        assert sum(used) == GIB
        landed.append(used.index(GIB))
        ok(cu.cuMemRelease(handle))
    return landed


@pytest.mark.parametrize(
    ("visible", "expected"), [("7,0,3", [7, 0, 3]), ("{5},{2:.8}", [5, 2]), ("1,8,2", [1]), ("", []), ("-1", [])]
)
def test_visible_devices_choose_and_order_the_cards(spawn, visible, expected):
    assert spawn({"TRANCHE_SIMULATE": "h100x8"}).call(charged_cards, visible) == expected


def reach_the_other_card(card, kind, granted):
    ok(cu.cuInit(0))
    other = ok(cu.cuDevicePrimaryCtxRetain(1))
    ok(cu.cuCtxSetCurrent(other))
    if kind == "plain":
        cell = ok(cu.cuMemAlloc(2 * MIB))
    else:
        cell = ok(cu.cuMemAddressReserve(2 * MIB, 0, 0, 0))
        ok(cu.cuMemMap(cell, 2 * MIB, 0, ok(cu.cuMemCreate(2 * MIB, vmm_properties(1), 0)), 0))
        grant_access(cell, 2 * MIB, 1)
    card.start()
    write(cell, bytes(8))
    ok(cu.cuCtxEnablePeerAccess(other, 0))
    assert error(cu.cuCtxEnablePeerAccess(other, 0)) == "PEER_ACCESS_ALREADY_ENABLED"
    if kind == "plain" and not granted:
        ok(cu.cuCtxDisablePeerAccess(other))
    if kind == "mapped" and granted:
        grant_access(cell, 2 * MIB, 0)
    card.step(0, cell, 7)
    result = error(cu.cuCtxSynchronize())
    return card.value(cell) if result == "SUCCESS" else result


@pytest.mark.parametrize("kind", ["plain", "mapped"])
@pytest.mark.parametrize(("granted", "expected"), [(True, 7), (False, "ILLEGAL_ADDRESS")])
def test_a_kernel_needs_access_to_another_cards_memory(spawn, kind, granted, expected):
    assert spawn({"TRANCHE_SIMULATE": "h100x2"}).call(reach_the_other_card, kind, granted) == expected


def test_a_copy_of_inaccessible_memory_fails_without_crashing(card):
    address = ok(cu.cuMemAddressReserve(2 * MIB, 0, 0, 0))
    assert error(cu.cuMemcpyHtoD(address, b"data", 4)) == "INVALID_VALUE"
    ok(cu.cuMemMap(address, 2 * MIB, 0, ok(cu.cuMemCreate(2 * MIB, vmm_properties(), 0)), 0))
    assert error(cu.cuMemcpyHtoD(address, b"data", 4)) == "INVALID_VALUE"
    grant_access(address, 2 * MIB)

    page = mmap.mmap(-1, 4096)
    forbidden = ctypes.addressof(ctypes.c_char.from_buffer(page))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(forbidden), 4096, 0) == 0
    assert error(cu.cuMemcpyDtoH(forbidden, address, 4)) == "INVALID_VALUE"
    assert error(cu.cuMemcpyHtoDAsync(address, forbidden, 4, 0)) == "INVALID_VALUE"
    write(address, b"data")
    assert read(address, 4) == b"data"


def test_unmapping_under_a_kernel_faults_the_context_until_it_is_reset(card):
    address = map_handle(ok(cu.cuMemCreate(2 * MIB, vmm_properties(), 0)), 2 * MIB)
    card.step(0, address, 1, ms=500)
    ok(cu.cuMemUnmap(address, 2 * MIB))
    assert error(cu.cuCtxSynchronize()) == error(cu.cuMemAlloc(MIB)) == "ILLEGAL_ADDRESS"
    ok(cu.cuDevicePrimaryCtxReset(0))
    assert error(cu.cuMemAlloc(MIB)) == "CONTEXT_IS_DESTROYED"
    ok(cu.cuDevicePrimaryCtxRetain(0))
    ok(cu.cuMemAlloc(MIB))


def inject(spec):
    return ctypes.CDLL("libcuda.so.1").tranche_sim_inject(spec)


def failed_allocations(card):
    card.start()
    before = card.held()
    failed = [index for index in range(2000) if error(cu.cuMemAlloc(2 * MIB)) == "OUT_OF_MEMORY"]
    assert card.held() - before == (2000 - len(failed)) * 2 * MIB
    return failed


def test_injected_failures_cost_nothing_and_repeat_from_a_seed(spawn):
    first, again, reseeded = (
        spawn({"TRANCHE_SIM_FAULTS": spec}).call(failed_allocations)
        for spec in ("fail-alloc=20", "fail-alloc=20", "fail-alloc=20,seed=2")
    )
    assert 50 < len(first) < 150
    assert first == again != reseeded


def test_faults_can_be_changed_while_running(card):
    assert inject(b"fail-alloc=1,alloc-delay-us=50000") == 0
    assert inject(b"fail-everything=1") == inject(b"fail-alloc=x") == -1
    started = time.monotonic()
    assert error(cu.cuMemAllocAsync(MIB, 0)) == "OUT_OF_MEMORY"
    assert time.monotonic() - started >= 0.05
    assert inject(b"") == 0
    ok(cu.cuMemAllocAsync(MIB, 0))
