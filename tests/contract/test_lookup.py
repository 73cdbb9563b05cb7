"""Finding the driver's entry points, and starting it."""

import ctypes
import os

import pytest
from cuda.bindings import driver as cu

from contract.card import MIB, error, ok

pytestmark = pytest.mark.contract

PER_THREAD = 2


def exported(symbol):
    return ctypes.cast(ctypes.CDLL("libcuda.so.1")[symbol], ctypes.c_void_p).value


def look_up(name, version, flags=0, through="cuGetProcAddress_v2"):
    address, status = ctypes.c_void_p(), ctypes.c_int(-1)
    arguments = name.encode(), ctypes.byref(address), version, ctypes.c_uint64(flags), ctypes.byref(status)
    return ctypes.CDLL("libcuda.so.1")[through](*arguments), address.value, status.value


@pytest.mark.parametrize("through", ["cuGetProcAddress", "cuGetProcAddress_v2"])
@pytest.mark.parametrize(
    ("name", "version", "flags", "symbol"),
    [
        ("cuMemAlloc", 11080, 0, "cuMemAlloc_v2"),
        ("cuCtxCreate", 11030, 0, "cuCtxCreate_v2"),
        ("cuCtxCreate", 12000, 0, "cuCtxCreate_v3"),
        ("cuCtxCreate", 13000, 0, "cuCtxCreate_v4"),
        ("cuCtxSynchronize", 12000, 0, "cuCtxSynchronize"),
        ("cuCtxSynchronize", 13000, 0, "cuCtxSynchronize_v2"),
        ("cuGetProcAddress", 11080, 0, "cuGetProcAddress"),
        ("cuGetProcAddress", 12000, 0, "cuGetProcAddress_v2"),
        ("cuGraphInstantiate", 11080, 0, "cuGraphInstantiate_v2"),
        ("cuGraphExecUpdate", 11080, 0, "cuGraphExecUpdate"),
        ("cuGraphExecUpdate", 12000, 0, "cuGraphExecUpdate_v2"),
        ("cuLaunchKernel", 12000, 0, "cuLaunchKernel"),
        ("cuLaunchKernel", 12000, PER_THREAD, "cuLaunchKernel_ptsz"),
        ("cuMemcpyHtoD", 12000, PER_THREAD, "cuMemcpyHtoD_v2_ptds"),
        ("cuMemAlloc", 12000, PER_THREAD, "cuMemAlloc_v2"),
    ],
)
def test_a_lookup_gives_the_address_that_dlsym_gives(card, through, name, version, flags, symbol):
    assert look_up(name, version, flags, through)[:2] == (0, exported(symbol))


def test_variants_have_addresses_of_their_own(card):
    symbols = ["cuLaunchKernel", "cuLaunchKernel_ptsz", "cuCtxDestroy", "cuCtxDestroy_v2"]
    assert len({exported(symbol) for symbol in symbols}) == len(symbols)


def test_a_name_that_is_unknown_or_too_new_succeeds_with_no_address(card):
    assert look_up("cuNoSuchCall", 12000) == (0, None, 1)
    assert look_up("cuGreenCtxCreate", 11080) == (0, None, 2)


def test_errors_have_names(card):
    assert ok(cu.cuGetErrorName(cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY)) == b"CUDA_ERROR_OUT_OF_MEMORY"
    assert ok(cu.cuGetErrorString(cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY)) == b"out of memory"


def in_forked_child(run):
    pid = os.fork()
    if pid == 0:
        status = 255
        try:
            status = int(run())
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def go_through_start_up(card):
    assert ok(cu.cuDriverGetVersion()) >= 12000
    assert error(cu.cuDeviceGetCount()) == "NOT_INITIALIZED"
    assert in_forked_child(lambda: cu.cuInit(0)[0] or cu.cuDeviceGetCount()[0]) == 0

    ok(cu.cuInit(0))
    assert error(cu.cuMemAlloc(MIB)) == "INVALID_CONTEXT"
    assert card.groups()[0], "splitting the SMs needs no context"
    assert os.getpid() not in card.processes()

    card.start()
    assert card.held() > 100 * MIB
    assert in_forked_child(lambda: cu.cuMemAlloc(MIB)[0]) == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED


def test_what_works_before_init_before_a_context_and_after_a_fork(spawn):
    spawn().call(go_through_start_up)
