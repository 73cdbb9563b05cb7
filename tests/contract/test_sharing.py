"""Virtual memory management, and memory that two processes share."""

import ctypes
import mmap
import os
import socket

import pytest
from cuda.bindings import driver as cu

from contract.card import (
    MIB,
    POSIX_FD,
    error,
    grant_access,
    map_handle,
    ok,
    pointer_attribute,
    read,
    vmm_properties,
    write,
)
from contract.process import Process
from support.gpu import Flag

pytestmark = pytest.mark.contract

SIZE = 64 * MIB


def create(size=SIZE):
    return ok(cu.cuMemCreate(size, vmm_properties(), 0))


def test_memory_is_charged_from_creation_until_it_is_both_released_and_unmapped(card):
    before = card.held()
    handle = create()
    assert card.held() - before == SIZE
    address = map_handle(handle, SIZE)
    retained = ok(cu.cuMemRetainAllocationHandle(address + MIB))
    assert int(retained) == int(handle)
    ok(cu.cuMemRelease(retained))
    ok(cu.cuMemRelease(handle))
    mapped = card.held()
    assert mapped - before >= SIZE
    ok(cu.cuMemUnmap(address, SIZE))
    assert mapped - card.held() >= SIZE
    ok(cu.cuMemAddressFree(address, SIZE))


def test_host_memory_is_not_charged_to_the_card(card):
    properties = vmm_properties()
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST_NUMA
    before = card.held()
    handle = ok(cu.cuMemCreate(SIZE, properties, 0))
    assert card.held() == before
    ok(cu.cuMemRelease(handle))


def test_a_size_must_be_a_multiple_of_the_granularity(card):
    minimum = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    assert ok(cu.cuMemGetAllocationGranularity(vmm_properties(), minimum)) == 2 * MIB
    assert error(cu.cuMemCreate(MIB, vmm_properties(), 0)) == "INVALID_VALUE"


def test_only_a_whole_allocation_can_be_mapped(card):
    handle, address = create(), ok(cu.cuMemAddressReserve(SIZE, 0, 0, 0))
    assert error(cu.cuMemMap(address, SIZE // 2, SIZE // 2, handle, 0)) == "NOT_SUPPORTED"
    assert error(cu.cuMemMap(address, SIZE // 2, 0, handle, 0)) == "NOT_SUPPORTED"
    ok(cu.cuMemRelease(handle))


def test_mapped_memory_differs_from_cumemallocs(card):
    address = map_handle(create(), SIZE)
    assert int(pointer_attribute("CONTEXT", address)) == 0
    assert not pointer_attribute("IS_LEGACY_CUDA_IPC_CAPABLE", address)
    assert int(pointer_attribute("RANGE_START_ADDR", address + MIB)) == address
    assert pointer_attribute("RANGE_SIZE", address + MIB) == SIZE
    sync_memops, on = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, ctypes.c_uint(1)
    assert error(cu.cuPointerSetAttribute(ctypes.addressof(on), sync_memops, address)) == "NOT_SUPPORTED"
    assert error(cu.cuIpcGetMemHandle(address)) == "INVALID_VALUE"


def test_contents_follow_the_allocation_and_a_copy_spans_mappings(card):
    page = 2 * MIB
    first, second = create(page), create(page)
    address = int(ok(cu.cuMemAddressReserve(2 * page, 0, 0, 0)))

    def arrange(*handles):
        for index, handle in enumerate(handles):
            ok(cu.cuMemMap(address + index * page, page, 0, handle, 0))
        grant_access(address, 2 * page)

    arrange(first, second)
    write(address + page - 4, b"lastnext")
    ok(cu.cuMemUnmap(address, 2 * page))
    arrange(second, first)
    assert (read(address, 4), read(address + 2 * page - 4, 4)) == (b"next", b"last")


def test_fills_and_copies_span_mappings_and_a_graph_of_them_follows_its_addresses_to_new_memory(card):
    page, row, stream = 2 * MIB, 512, card.stream()
    base, target = int(ok(cu.cuMemAddressReserve(2 * page, 0, 0, 0))), card.zeroed(2 * row)
    rows = cu.CUDA_MEMCPY2D()
    rows.srcMemoryType = rows.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
    rows.srcDevice, rows.srcPitch, rows.dstDevice, rows.dstPitch = base + page - row, row, target, row
    rows.WidthInBytes, rows.Height = row, 2

    def map_new_memory():
        for address in (base, base + page):
            handle = create(page)
            ok(cu.cuMemMap(address, page, 0, handle, 0))
            ok(cu.cuMemRelease(handle))
            grant_access(address, page)

    def work():
        ok(cu.cuMemsetD8Async(base, 1, 2 * page, stream))
        ok(cu.cuMemsetD2D8Async(base + page - row, row, 2, row // 2, 2, stream))
        ok(cu.cuMemcpy2DAsync(rows, stream))

    def check(run):
        write(target, bytes(2 * row))
        write(base + page - row, bytes(2 * row))
        run()
        ok(cu.cuStreamSynchronize(stream))
        assert read(target, 2 * row) == (b"\2" * (row // 2) + b"\1" * (row // 2)) * 2

    map_new_memory()
    check(work)
    graph = card.capture(stream, work)
    earlier = ok(cu.cuGraphInstantiate(graph, 0))
    check(lambda: ok(cu.cuGraphLaunch(earlier, stream)))
    ok(cu.cuMemUnmap(base, 2 * page))
    map_new_memory()
    check(lambda: ok(cu.cuGraphLaunch(earlier, stream)))
    later = ok(cu.cuGraphInstantiate(ok(cu.cuGraphClone(graph)), 0))
    check(lambda: ok(cu.cuGraphLaunch(later, stream)))


def test_mapping_and_unmapping_wait_for_no_work_and_spoil_no_capture(card):
    held, captured, flag = card.stream(), card.stream(), Flag(rescue_s=10)

    def come_and_go():
        handle = create()
        address = map_handle(handle, SIZE)
        ok(cu.cuMemUnmap(address, SIZE))
        ok(cu.cuMemRelease(handle))
        ok(cu.cuMemAddressFree(address, SIZE))

    flag.block(held)
    try:
        come_and_go()
        card.capture(captured, come_and_go)
    finally:
        assert flag.set()


def answer_through_both(card, fd, ipc_bytes):
    card.start()
    before = card.held()
    imported = map_handle(ok(cu.cuMemImportFromShareableHandle(fd, POSIX_FD)), SIZE)
    handle = cu.CUipcMemHandle()
    ctypes.memmove(handle.getPtr(), ipc_bytes, len(ipc_bytes))
    opened = ok(cu.cuIpcOpenMemHandle(handle, 1))
    assert card.held() - before < SIZE // 2, "an importer is not charged"
    for address in (imported, opened):
        write(address, read(address, 4).upper())
    ok(cu.cuIpcCloseMemHandle(opened))
    return imported


def close_and_measure(card, fd):
    os.close(fd)
    return card.held()


def held_there(card):
    return card.held()


def read_there(card, address):
    return read(address, 4)


def test_another_process_sees_exported_memory_and_is_not_charged_for_it(card):
    handle, plain = create(), ok(cu.cuMemAlloc(SIZE))
    mapped = map_handle(handle, SIZE)
    write(mapped, b"left")
    write(plain, b"over")
    fd = int(ok(cu.cuMemExportToShareableHandle(handle, POSIX_FD, 0)))
    ipc = ok(cu.cuIpcGetMemHandle(plain))
    with Process(os.environ, pass_fds=[fd]) as importer:
        there = importer.call(answer_through_both, fd, ctypes.string_at(ipc.getPtr(), 64))
        assert (read(mapped, 4), read(plain, 4)) == (b"LEFT", b"OVER")

        os.close(fd)
        before, before_there = card.held(), importer.call(close_and_measure, fd)
        ok(cu.cuMemUnmap(mapped, SIZE))
        ok(cu.cuMemRelease(handle))
        assert before - card.held() >= SIZE
        assert importer.call(held_there) - before_there >= SIZE, "the importer has inherited it"
        assert importer.call(read_there, there) == b"LEFT"


def import_and_close(card, fd):
    card.start()
    map_handle(ok(cu.cuMemImportFromShareableHandle(fd, POSIX_FD)), SIZE)
    return close_and_measure(card, fd)


def test_an_importer_inherits_nothing_while_a_descriptor_is_open(card):
    handle = create()
    fd = int(ok(cu.cuMemExportToShareableHandle(handle, POSIX_FD, 0)))
    with Process(os.environ, pass_fds=[fd]) as importer:
        before_there = importer.call(import_and_close, fd)
        ok(cu.cuMemRelease(handle))
        assert importer.call(held_there) - before_there < SIZE // 2
        os.close(fd)
        assert importer.call(held_there) - before_there >= SIZE


@pytest.mark.parametrize("newer", [False, True])
def test_a_descriptor_of_another_export_keeps_an_importer_from_inheriting_only_if_it_is_newer(card, newer):
    handle = create()
    exports = [int(ok(cu.cuMemExportToShareableHandle(handle, POSIX_FD, 0))) for _ in range(2)]
    fd, other = exports if newer else reversed(exports)
    with Process(os.environ, pass_fds=[fd]) as importer:
        before_there = importer.call(import_and_close, fd)
        os.close(fd)
        ok(cu.cuMemRelease(handle))
        assert (importer.call(held_there) - before_there >= SIZE) != newer
    os.close(other)


def test_a_descriptor_in_a_sockets_queue_keeps_memory_for_all_who_peek(card):
    handle = create()
    address = map_handle(handle, SIZE)
    write(address, b"kept")
    mail_in, mail_out = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    fd = int(ok(cu.cuMemExportToShareableHandle(handle, POSIX_FD, 0)))
    socket.send_fds(mail_in, [b"."], [fd])
    os.close(fd)
    for _ in range(2):
        ok(cu.cuMemUnmap(address, SIZE))
        ok(cu.cuMemRelease(handle))
        _, [(_, _, rights)], _, _ = mail_out.recvmsg(1, socket.CMSG_SPACE(4), socket.MSG_PEEK | socket.MSG_DONTWAIT)
        fd = memoryview(rights).cast("i")[0]
        handle = ok(cu.cuMemImportFromShareableHandle(fd, POSIX_FD))
        os.close(fd)
        ok(cu.cuMemMap(address, SIZE, 0, handle, 0))
        grant_access(address, SIZE)
        assert read(address, 4) == b"kept"
    ok(cu.cuMemUnmap(address, SIZE))
    ok(cu.cuMemRelease(handle))
    mail_in.close(), mail_out.close()


def test_memory_can_be_made_mapped_and_freed_with_no_current_context(card):
    ok(cu.cuCtxSetCurrent(0))
    handle = create()
    address = map_handle(handle, SIZE)
    ok(cu.cuMemRelease(handle))
    handle = ok(cu.cuMemRetainAllocationHandle(address))
    ok(cu.cuMemUnmap(address, SIZE))
    ok(cu.cuMemMap(address, SIZE, 0, handle, 0))
    ok(cu.cuMemUnmap(address, SIZE))
    ok(cu.cuMemRelease(handle))


def test_a_contexts_end_takes_its_registrations_and_leaves_mapped_memory_to_the_next(card):
    pages = mmap.mmap(-1, 2 * MIB)
    host = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    address = map_handle(create(2 * MIB), 2 * MIB)
    for value in (1, 0):
        context = ok(cu.cuCtxCreate(None, 0, 0))
        ok(cu.cuMemHostRegister(host, 2 * MIB, 0))
        stream = ok(cu.cuStreamCreate(1))
        ok(cu.cuMemsetD8Async(address, value, 2 * MIB, stream))
        ok(cu.cuStreamSynchronize(stream))
        ok(cu.cuCtxDestroy(context))
        assert read(address, 2 * MIB) == bytes([value]) * 2 * MIB


def test_a_portable_registration_ends_with_its_context_though_another_lives(card):
    pages = mmap.mmap(-1, 2 * MIB)
    host = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    context = ok(cu.cuCtxCreate(None, 0, 0))
    ok(cu.cuMemHostRegister(host, 2 * MIB, cu.CU_MEMHOSTREGISTER_PORTABLE))
    ok(cu.cuCtxDestroy(context))
    assert cu.cuMemHostUnregister(host) == (cu.CUresult.CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,)


def test_a_copy_may_not_span_two_registrations(card):
    pages = mmap.mmap(-1, 4 * MIB)
    host = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    address, stream = ok(cu.cuMemAlloc(2 * MIB)), ok(cu.cuStreamCreate(1))
    for half in (host, host + 2 * MIB):
        ok(cu.cuMemHostRegister(half, 2 * MIB, cu.CU_MEMHOSTREGISTER_PORTABLE))
    assert cu.cuMemcpyDtoHAsync(host + MIB, address, 2 * MIB, stream) == (cu.CUresult.CUDA_ERROR_INVALID_VALUE,)
    ok(cu.cuMemcpyDtoHAsync(host + MIB, address, MIB, stream))
    ok(cu.cuStreamSynchronize(stream))
    for half in (host, host + 2 * MIB):
        ok(cu.cuMemHostUnregister(half))


def test_importing_ones_own_memory_gives_a_new_handle(card):
    handle = create()
    fd = int(ok(cu.cuMemExportToShareableHandle(handle, POSIX_FD, 0)))
    imported = ok(cu.cuMemImportFromShareableHandle(fd, POSIX_FD))
    os.close(fd)
    assert int(imported) != int(handle)
    write(map_handle(handle, SIZE), b"same")
    assert read(map_handle(imported, SIZE), 4) == b"same"
