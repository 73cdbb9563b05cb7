"""What each kind of allocation costs, as NVML attributes it to the process."""

import ctypes

import pynvml
import pytest
from cuda.bindings import driver as cu

from contract.card import GIB, MIB, PTX, device_attribute, error, ok, order, pointer_attribute, read, words, write

pytestmark = pytest.mark.contract

BIG_VARIABLE = PTX + b".visible .global .align 8 .b8 table[67108864];\n\0"


def test_cuda_can_use_what_nvml_does_not_reserve(card):
    first = pynvml.nvmlDeviceGetMemoryInfo(card.nvml)
    second = pynvml.nvmlDeviceGetMemoryInfo(card.nvml, pynvml.nvmlMemory_v2)
    assert second.reserved > 0
    assert first.total == second.total == first.used + first.free
    assert ok(cu.cuDeviceTotalMem(0)) == ok(cu.cuMemGetInfo())[1] == second.total - second.reserved


def test_cuda_and_nvml_describe_the_same_card(card):
    assert ok(cu.cuDeviceGetName(96, 0)).split(b"\0")[0].decode() == pynvml.nvmlDeviceGetName(card.nvml)
    assert device_attribute("PCI_BUS_ID") == pynvml.nvmlDeviceGetPciInfo(card.nvml).bus
    capability = device_attribute("COMPUTE_CAPABILITY_MAJOR"), device_attribute("COMPUTE_CAPABILITY_MINOR")
    assert capability == pynvml.nvmlDeviceGetCudaComputeCapability(card.nvml)


def test_a_large_allocation_takes_whole_pages_until_it_is_freed(card):
    before = card.held()
    address = ok(cu.cuMemAlloc(GIB + 1))
    assert card.held() - before == GIB + 2 * MIB
    ok(cu.cuMemFree(address))
    assert card.held() == before


def test_small_allocations_share_pages(card):
    before = card.held()
    addresses = [ok(cu.cuMemAlloc(1000)) for _ in range(1000)]
    assert card.held() - before <= 2 * MIB
    assert len({int(address) for address in addresses}) == len(addresses)
    for address in addresses:
        ok(cu.cuMemFree(address))


def test_bad_sizes_and_pointers_are_refused(card):
    assert error(cu.cuMemAlloc(0)) == "INVALID_VALUE"
    assert error(cu.cuMemAlloc(2**64 - 4096)) == "OUT_OF_MEMORY"
    assert error(cu.cuMemFree(0)) == "SUCCESS"
    address = int(ok(cu.cuMemAlloc(4 * MIB)))
    assert error(cu.cuMemFree(address + 512)) == "INVALID_VALUE"
    assert error(cu.cuMemcpyDtoH(bytearray(16), address + 4 * MIB - 8, 16)) == "INVALID_VALUE"
    ok(cu.cuMemFree(address))
    assert error(cu.cuMemFree(address)) == "INVALID_VALUE"


def test_a_pointer_knows_its_allocation(card):
    address = int(ok(cu.cuMemAlloc(3 * MIB)))
    base, size = ok(cu.cuMemGetAddressRange(address + MIB))
    assert (int(base), size) == (address, 3 * MIB)
    assert int(pointer_attribute("CONTEXT", address)) == int(card.context)
    assert pointer_attribute("IS_LEGACY_CUDA_IPC_CAPABLE", address)
    assert not pointer_attribute("IS_MANAGED", address)
    ok(cu.cuMemFree(address))


def test_rows_are_padded_and_a_fill_skips_the_padding(card):
    address, pitch = ok(cu.cuMemAllocPitch(1000, 3, 4))
    assert pitch == 1024
    ok(cu.cuMemsetD8(address, 0, 3 * pitch))
    ok(cu.cuMemsetD2D16(address, pitch, 0x0201, 500, 3))
    assert read(address, 3 * pitch) == (b"\1\2" * 500 + bytes(24)) * 3
    ok(cu.cuMemFree(address))


def test_copies_keep_data(card):
    data = bytes(range(251)) * 20_000
    first, second = (ok(cu.cuMemAlloc(len(data))) for _ in range(2))
    write(first, data)
    ok(cu.cuMemcpyDtoD(second, first, len(data)))
    assert read(second, len(data)) == data


def test_managed_memory_is_never_in_the_process_figure(card):
    warm_up = ok(cu.cuMemAllocManaged(MIB, 1))
    card.step(0, warm_up, 1)
    ok(cu.cuCtxSynchronize())
    before = card.held()
    address = ok(cu.cuMemAllocManaged(128 * MIB, 1))
    ok(cu.cuMemsetD8(address, 0, 128 * MIB))
    card.step(0, address, 7)
    ok(cu.cuCtxSynchronize())
    assert ctypes.c_uint64.from_address(int(address)).value == 7
    assert card.held() - before < 16 * MIB
    for allocation in (address, warm_up):
        ok(cu.cuMemFree(allocation))


def test_an_array_takes_more_than_its_elements_and_keeps_them(card):
    shape = cu.CUDA_ARRAY_DESCRIPTOR()
    shape.Width, shape.Height, shape.NumChannels, shape.Format = 4100, 4100, 1, cu.CUarray_format.CU_AD_FORMAT_FLOAT
    before = card.held()
    array = ok(cu.cuArrayCreate(shape))
    assert 66 * MIB <= card.held() - before <= 72 * MIB

    source, target = card.zeroed(32), card.zeroed(32)
    write(source, bytes(range(32)))
    inward, outward = cu.CUDA_MEMCPY2D(), cu.CUDA_MEMCPY2D()
    inward.srcMemoryType = outward.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
    inward.dstMemoryType = outward.srcMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_ARRAY
    inward.srcDevice, inward.srcPitch, inward.dstArray, inward.dstY = source, 16, array, 4000
    outward.dstDevice, outward.dstPitch, outward.srcArray, outward.srcY = target, 16, array, 4001
    inward.WidthInBytes, inward.Height, outward.WidthInBytes, outward.Height = 16, 2, 16, 1
    ok(cu.cuMemcpy2DUnaligned(inward))
    ok(cu.cuMemcpy2DUnaligned(outward))
    assert read(target, 32) == bytes(range(16, 32)) + bytes(16)

    with_array = card.held()
    ok(cu.cuArrayDestroy(array))
    assert with_array - card.held() >= 66 * MIB


def test_a_larger_stack_is_paid_for_at_once_for_every_resident_thread(card):
    stack = cu.CUlimit.CU_LIMIT_STACK_SIZE
    threads = device_attribute("MULTIPROCESSOR_COUNT") * device_attribute("MAX_THREADS_PER_MULTIPROCESSOR")
    assert ok(cu.cuCtxGetLimit(stack)) == 1024
    before = card.held()
    ok(cu.cuCtxSetLimit(stack, 4096))
    assert card.held() - before == pytest.approx(3072 * threads, abs=8 * MIB)
    ok(cu.cuCtxSetLimit(stack, 1024))


def test_a_modules_variables_take_memory_until_it_is_unloaded(card):
    before = card.held()
    module = ok(cu.cuModuleLoadData(BIG_VARIABLE))
    assert ok(cu.cuModuleGetGlobal(module, b"table"))[1] == 64 * MIB
    assert error(cu.cuModuleGetFunction(module, b"absent")) == "NOT_FOUND"
    assert card.held() - before == pytest.approx(64 * MIB, abs=4 * MIB)
    ok(cu.cuModuleUnload(module))
    assert card.held() - before <= 4 * MIB


def test_a_library_takes_memory_only_once_a_context_uses_it(card):
    cell = card.zeroed()
    before = card.held()
    library = ok(cu.cuLibraryLoadData(BIG_VARIABLE, None, None, 0, None, None, 0))
    assert card.held() - before <= 4 * MIB
    ok(cu.cuLibraryGetGlobal(library, b"table"))
    assert card.held() - before >= 64 * MIB

    kernel = ok(cu.cuLibraryGetKernel(library, b"step"))
    for addend, code in enumerate([cu.CUfunction(int(kernel)), ok(cu.cuKernelGetFunction(kernel))], 1):
        ok(cu.cuLaunchKernel(code, 1, 1, 1, 1, 1, 1, 0, 0, words(cell, addend, 0), 0))
    assert card.value(cell) == order(1, 2)
    ok(cu.cuLibraryUnload(library))


def test_destroying_a_context_frees_all_that_it_held(card):
    before = card.held()
    context = ok(cu.cuCtxCreate(None, 0, 0))
    ok(cu.cuMemAlloc(GIB))
    assert card.held() - before > GIB + 100 * MIB
    ok(cu.cuCtxDestroy(context))
    assert card.held() == pytest.approx(before, abs=8 * MIB)
    assert int(ok(cu.cuCtxGetCurrent())) == int(card.context)
