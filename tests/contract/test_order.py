"""The order in which streams run their work. The first step is always the slow one, so a missing edge shows."""

import ctypes
import threading

import pytest
from cuda.bindings import driver as cu

from contract.card import MS, Gate, error, finishes, ok, order

pytestmark = pytest.mark.contract

LEGACY, PER_THREAD = cu.CUstream(1), cu.CUstream(2)
BLOCKING = 0


def test_a_stream_runs_its_work_in_order_and_without_the_host(card):
    stream, cell = card.stream(), card.zeroed()
    with Gate(stream):
        card.step(stream, cell, 1, ms=20)
        card.step(stream, cell, 2)
        assert error(cu.cuStreamQuery(stream)) == "NOT_READY"
    assert card.value(cell) == order(1, 2)


def test_the_legacy_stream_waits_for_blocking_streams_and_they_for_it(card):
    first, second, cell = card.stream(BLOCKING), card.stream(BLOCKING), card.zeroed()
    card.step(first, cell, 1, ms=40)
    card.step(LEGACY, cell, 2, ms=20)
    card.step(second, cell, 3)
    assert card.value(cell) == order(1, 2, 3)


def test_the_per_thread_stream_is_a_blocking_one(card):
    cell = card.zeroed()
    card.step(PER_THREAD, cell, 1, ms=40)
    card.step(LEGACY, cell, 2, ms=20)
    card.step(PER_THREAD, cell, 3)
    assert card.value(cell) == order(1, 2, 3)


def test_a_non_blocking_stream_overtakes_the_legacy_one(card):
    stream, cell = card.stream(), card.zeroed()
    with Gate(LEGACY):
        card.step(LEGACY, cell, 1)
        card.step(stream, cell, 2)
        assert finishes(stream)
    assert card.value(cell) == order(2, 1)


def test_each_thread_has_its_own_stream_which_null_names_in_a_ptsz_call(card):
    ids = []

    def note_ids():
        ok(cu.cuCtxSetCurrent(card.context))
        of_null = ctypes.c_uint64()
        ctypes.CDLL("libcuda.so.1").cuStreamGetId_ptsz(None, ctypes.byref(of_null))
        ids.append((of_null.value, ok(cu.cuStreamGetId(PER_THREAD)), ok(cu.cuStreamGetId(0))))

    note_ids()
    thread = threading.Thread(target=note_ids)
    thread.start()
    thread.join()
    (null, own, legacy), (other_null, other_own, other_legacy) = ids
    assert (null, other_null, legacy) == (own, other_own, other_legacy)
    assert len({own, other_own, legacy}) == 3


def test_a_wait_is_for_the_record_that_came_before_it(card):
    first, second, cell, event = card.stream(), card.stream(), card.zeroed(), ok(cu.cuEventCreate(0))
    card.step(first, cell, 1, ms=20)
    ok(cu.cuEventRecord(event, first))
    ok(cu.cuStreamWaitEvent(second, event, 0))
    ok(cu.cuEventRecord(event, card.stream()))
    card.step(second, cell, 2)
    assert card.value(cell) == order(1, 2)


def test_events_time_a_kernel(card):
    stream, start, end = card.stream(), ok(cu.cuEventCreate(0)), ok(cu.cuEventCreate(0))
    with Gate(stream):
        ok(cu.cuEventRecord(start, stream))
        card.launch("spin", stream, 30 * MS)
        ok(cu.cuEventRecord(end, stream))
        assert error(cu.cuEventQuery(end)) == "NOT_READY"
    ok(cu.cuEventSynchronize(end))
    assert 29 < ok(cu.cuEventElapsedTime(start, end)) < 1000


def test_a_host_function_takes_its_turn(card):
    stream, host = card.stream(), ok(cu.cuMemHostAlloc(8, cu.CU_MEMHOSTALLOC_DEVICEMAP))
    cell = ctypes.c_uint64.from_address(host)
    cell.value = 0

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def step_on_host(_):
        cell.value = cell.value * 31 + 2

    card.step(stream, host, 1, ms=20)
    assert ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(ctypes.c_void_p(int(stream)), step_on_host, None) == 0
    card.step(stream, host, 3)
    ok(cu.cuStreamSynchronize(stream))
    assert cell.value == order(1, 2, 3)


def test_one_stream_waits_for_a_value_that_another_writes(card):
    writer, waiter, cell, flag = card.stream(), card.stream(), card.zeroed(), card.zeroed()
    card.step(writer, cell, 1, ms=20)
    ok(cu.cuStreamWriteValue32(writer, flag, 9, 0))
    ok(cu.cuStreamWaitValue32(waiter, flag, 9, 0))
    card.step(waiter, cell, 2)
    assert card.value(cell) == order(1, 2)


def test_an_asynchronous_copy_takes_pageable_memory_as_it_was_at_the_call(card):
    stream, cell = card.stream(), card.zeroed()
    data = bytearray((5).to_bytes(8, "little"))
    card.step(stream, cell, 1, ms=20)
    ok(cu.cuMemcpyHtoDAsync(cell, data, 8, stream))
    data[0] = 6
    card.step(stream, cell, 2)
    assert card.value(cell) == order(5, 2)


def test_freeing_memory_waits_for_the_contexts_work(card):
    stream, address = card.stream(), ok(cu.cuMemAlloc(1 << 24))
    card.launch("spin", stream, 30 * MS)
    ok(cu.cuMemFree(address))
    assert error(cu.cuStreamQuery(stream)) == "SUCCESS"


def test_work_outlives_its_stream(card):
    stream, cell = ok(cu.cuStreamCreate(1)), card.zeroed()
    card.step(stream, cell, 1, ms=20)
    ok(cu.cuStreamDestroy(stream))
    assert card.value(cell) == 1
