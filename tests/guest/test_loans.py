"""A fence that is lent, lapses, or moves at an awkward moment."""

import random

import pytest
from cuda.bindings import driver as cu

from support import gpu
from support.gpu import MiB, ok
from support.marks import (
    THREE_OTHERS,
    TWO_GROUPS,
    captured,
    keep_graph,
    mark,
    marks,
    sms_marked_by,
    sms_now,
    sms_of_kept_graph,
    state,
    with_scratch_memory,
)
from support.tranche import eventually


@pytest.mark.contract
def test_loan_that_cannot_be_built_is_run_without_and_counted(pages, guest):
    pages.lend(1 << 62, baseline=0)
    assert guest.call(sms_now) > 40
    assert pages.unfenced_launches == 1


@pytest.mark.contract
def test_loan_falls_back_to_the_baseline_when_its_lease_runs_out(pages, guest):
    pages.lend(0, baseline=TWO_GROUPS)
    assert guest.call(sms_now) > 40
    pages.lease(-1)
    assert guest.call(sms_now) == 16


def keep_graph_that_cannot_be_cloned():
    state["exec"] = ok(cu.cuGraphInstantiate(captured(with_scratch_memory), 0))


@pytest.mark.contract
def test_graph_that_cannot_move_is_pinned_where_it_needs_no_loan(pages, guest):
    pages.lend(0, baseline=TWO_GROUPS)
    guest.call(keep_graph_that_cannot_be_cloned)
    assert (guest.call(sms_of_kept_graph), pages.unfenced_launches) == (16, 0)
    pages.set_fence(THREE_OTHERS)
    assert (guest.call(sms_of_kept_graph), pages.unfenced_launches) == (16, 1)


def keep_cooperative_graph(blocks):
    def record(stream):
        ok(
            cu.cuLaunchCooperativeKernel(
                gpu.kernel("mark_sms"), blocks, 1, 1, 1024, 1, 1, 0, stream, gpu.arguments(marks())
            )
        )

    state["exec"] = ok(cu.cuGraphInstantiate(captured(record), 0))


@pytest.mark.contract
def test_cooperative_node_too_large_for_the_fence_runs_outside_it_and_is_counted(pages, guest):
    guest.call(keep_cooperative_graph, 24)
    pages.set_fence(THREE_OTHERS)
    assert (guest.call(sms_of_kept_graph) <= 24, pages.unfenced_launches) == (True, 0)
    pages.set_fence(TWO_GROUPS)
    assert (guest.call(sms_of_kept_graph) > 16, pages.unfenced_launches) == (True, 1)


def test_graph_gets_no_new_variant_in_a_partition_that_is_far_over_its_cap(pages, guest):
    guest.call(keep_graph)
    pages.set_fence(TWO_GROUPS)
    assert guest.call(sms_now) == 16
    pages.set_limit(64 * MiB)
    assert (guest.call(sms_of_kept_graph), pages.first_process_asks_for_turns) == (132, True)
    pages.set_limit(4096 * MiB)
    assert guest.call(sms_of_kept_graph) == 16


def block_a_stream():
    state["flag"], state["blocked"] = gpu.Flag(), gpu.new_stream()
    gpu.launch("nothing", state["blocked"])
    state["flag"].block(state["blocked"])


def launch_and_unblock():
    for stream in (state["blocked"], gpu.new_stream()):
        gpu.launch("nothing", stream)
    in_time = state["flag"].set()
    ok(cu.cuCtxSynchronize())
    return in_time


@pytest.mark.contract
@pytest.mark.parametrize("is_new", [True, False])
def test_move_does_not_wait_for_work_that_waits_for_the_program(pages, guest, is_new):
    """The driver makes a green context only when all work has finished."""
    for mask in [TWO_GROUPS] if is_new else [THREE_OTHERS, TWO_GROUPS]:
        pages.set_fence(mask)
        guest.call(sms_now)
    guest.call(block_a_stream)
    pages.set_fence(THREE_OTHERS)
    assert guest.call(launch_and_unblock)
    assert (pages.unfenced_launches, pages.first_process_asks_for_turns) == (2 if is_new else 0, is_new)
    eventually(lambda: guest.call(sms_now) == 24)


def launch_and_unblock_during_a_capture():
    answers = []
    gpu.capture(
        gpu.new_stream(), lambda: (gpu.launch("nothing", state["blocked"]), answers.append(state["flag"].set()))
    )
    ok(cu.cuCtxSynchronize())
    return answers[0]


@pytest.mark.contract
def test_nor_does_it_while_a_capture_is_open(pages, guest):
    guest.call(block_a_stream)
    pages.set_fence(THREE_OTHERS)
    assert guest.call(launch_and_unblock_during_a_capture)


def sms_beside_a_blocked_stream():
    flag, stream = gpu.Flag(), gpu.new_stream()
    marks(), gpu.kernel("mark_sms")
    flag.block(gpu.new_stream())
    mark(stream)
    return flag.set()


@pytest.mark.contract
def test_fence_from_the_start_is_ready_before_any_work(pages, driver_env, start_agent):
    pages.set_fence(TWO_GROUPS)
    agent = start_agent(driver_env | pages.env)
    agent.call(gpu.start)
    assert agent.call(sms_beside_a_blocked_stream)
    assert pages.unfenced_launches == 0


def keep_folding_graph():
    state["cell"], stream = gpu.alloc(8), gpu.new_stream()
    ok(cu.cuMemsetD8(state["cell"], 0, 8))
    gpu.kernel("step")

    def fold():
        gpu.launch("step", stream, state["cell"], 1, 0)
        gpu.launch("step", stream, state["cell"], 2, 300_000_000)

    ok(cu.cuCtxSynchronize())
    state["exec"] = ok(cu.cuGraphInstantiate(gpu.capture(stream, fold), 0))


def launch_on_a_new_stream(destroy):
    stream = gpu.new_stream()
    ok(cu.cuGraphLaunch(state["exec"], stream))
    if destroy:
        ok(cu.cuStreamDestroy(stream))


def folded():
    ok(cu.cuCtxSynchronize())
    value = bytearray(8)
    ok(cu.cuMemcpyDtoH(value, state["cell"], 8))
    return int.from_bytes(value, "little")


@pytest.mark.contract
@pytest.mark.parametrize("destroy", [False, True])
@pytest.mark.parametrize("before", [None, THREE_OTHERS])
def test_launches_of_one_graph_stay_in_turn_across_a_move(pages, guest, before, destroy):
    """Only the driver's rule for one executable graph orders them."""
    if before:
        for mask in (TWO_GROUPS, before):
            pages.set_fence(mask)
            guest.call(sms_now)
    guest.call(keep_folding_graph)
    guest.call(launch_on_a_new_stream, destroy)
    pages.set_fence(TWO_GROUPS)
    guest.call(launch_on_a_new_stream, destroy)
    assert guest.call(folded) == ((1 * 31 + 2) * 31 + 1) * 31 + 2


def is_finished_after_a_context_synchronisation(can_be_cloned):
    def record(stream):
        if not can_be_cloned:
            with_scratch_memory(stream)
        for ns in (0, 100_000_000):
            gpu.launch("spin", stream, ns)

    gpu.kernel("spin")
    stream = gpu.new_stream()
    ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(captured(record), 0)), stream))
    ok(cu.cuEventRecord(event := ok(cu.cuEventCreate(2)), stream))
    ok(cu.cuCtxSynchronize())
    return cu.cuEventQuery(event)[0] == cu.CUresult.CUDA_SUCCESS


@pytest.mark.contract
@pytest.mark.parametrize("can_be_cloned", [True, False])
def test_context_synchronisation_waits_for_a_graph_on_a_fence(pages, guest, can_be_cloned):
    pages.set_fence(TWO_GROUPS)
    assert guest.call(is_finished_after_a_context_synchronisation, can_be_cloned)


def sms_of_a_kernel_and_the_kept_graph():
    return sms_marked_by(lambda: (mark(0), ok(cu.cuGraphLaunch(state["exec"], 0))))


def fill_memory():
    while gpu.try_alloc(2 * MiB) == 0:
        pass


@pytest.mark.parametrize(("full", "most_fences"), [(False, 48), (True, 4)])
def test_ever_new_fences_take_bounded_memory_and_then_give_way_to_turns(
    make_pages, driver_env, start_agent, full, most_fences
):
    pages, rng = make_pages(limit=1024 * MiB), random.Random(1)
    guest, outsider = start_agent(driver_env | pages.env), start_agent(driver_env)
    guest.call(gpu.start)
    guest.call(keep_graph)
    if full:
        guest.call(fill_memory)
    before = outsider.call(gpu.nvml_used)
    for _ in range(150):
        mask = rng.randrange(1, 1 << 15)
        pages.set_fence(mask)
        used = sum({1 << sm // 8 for sm in guest.call(sms_of_a_kernel_and_the_kept_graph)})
        within = used & ~mask == 0 and 8 * used.bit_count() >= 7 * mask.bit_count()
        assert within or pages.first_process_asks_for_turns
    assert pages.first_process_asks_for_turns
    assert outsider.call(gpu.nvml_used) - before == most_fences * 6 * MiB
