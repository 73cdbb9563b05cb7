"""A move takes memory for its fence, streams and graphs. That is charged, and no launch fails for want of it."""

import time

import pytest
from cuda.bindings import driver as cu

from support import gpu
from support.gpu import MiB, ok
from support.marks import THREE_OTHERS, TWO_GROUPS, captured, mark, sms_marked_by, sms_now, state
from support.tranche import eventually

TOLERATED_BYTES = 32 * MiB
FENCE_BYTES = 6 * MiB


def many_streams():
    streams = [gpu.new_stream() for _ in range(16)]
    state["work"] = lambda: [mark(stream) for stream in streams]


def long_graph():
    graph = captured(lambda stream: [mark(stream), *(gpu.launch("nothing", stream) for _ in range(5000))])
    instance = ok(cu.cuGraphInstantiate(graph, 0))
    state["work"] = lambda: ok(cu.cuGraphLaunch(instance, 0))


def sms_of_work():
    return len(sms_marked_by(state["work"]))


@pytest.fixture(params=[many_streams, long_graph])
def worker(request, guest):
    guest.call(request.param)
    guest.call(sms_of_work)
    return guest


@pytest.mark.contract
def test_what_a_move_takes_is_charged_at_once(pages, worker, driver_env, start_agent):
    outsider = start_agent(driver_env)
    held = []
    for mask, sms in ((TWO_GROUPS, 16), (THREE_OTHERS, 24)):
        pages.set_fence(mask)
        assert worker.call(sms_of_work) == sms
        held.append(dict(outsider.call(gpu.nvml_processes))[worker.pid])
        assert pages.charged_bytes_of(0) == held[-1]
    assert held[1] - held[0] > FENCE_BYTES


def test_work_takes_turns_on_a_full_card_and_moves_once_there_is_room(pages, worker, driver_env, start_agent):
    pages.set_fence(TWO_GROUPS)
    worker.call(sms_now)
    neighbour = start_agent(driver_env)
    neighbour.call(gpu.start)
    spare = neighbour.call(gpu.alloc, 64 * MiB)
    neighbour.call(gpu.fill_up)

    launched_at = time.monotonic()
    assert worker.call(sms_of_work) == 132
    assert pages.unfenced_launches > 0
    assert pages.first_process_asks_for_turns_until >= launched_at + 10

    neighbour.call(gpu.free, spare)
    eventually(lambda: worker.call(sms_of_work) == 16)


def test_moves_at_the_cap_leave_a_program_its_kernel_lookups(pages, worker):
    cap = pages.charged_bytes_of(0)
    pages.set_limit(cap)
    for move in range(6):
        pages.set_fence(TWO_GROUPS << (2 * move))
        assert worker.call(sms_of_work) == 16 or (move > 0 and pages.first_process_asks_for_turns)
        assert pages.charged_bytes_of(0) <= cap + TOLERATED_BYTES
        worker.call(sms_now)
    assert pages.first_process_asks_for_turns


def test_partition_far_over_its_cap_takes_turns_in_place_of_a_first_fence(pages, guest):
    guest.call(long_graph)
    charged = pages.charged_bytes_of(0)
    pages.set_limit(64 * MiB)
    pages.set_fence(TWO_GROUPS)
    assert (guest.call(sms_of_work), pages.first_process_asks_for_turns) == (132, True)
    assert pages.charged_bytes_of(0) == charged
    pages.set_limit(4096 * MiB)
    eventually(lambda: guest.call(sms_of_work) == 16)
