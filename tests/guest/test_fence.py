"""Kernels and graphs run on the partition's SMs, wherever the grant puts them."""

import ctypes

import pytest
from cuda.bindings import driver as cu

from support import gpu
from support.gpu import ok
from support.marks import (
    GRID,
    THREE_OTHERS,
    TWO_GROUPS,
    captured,
    keep_graph,
    mark,
    marks,
    sms_marked_by,
    sms_of_kept_graph,
    state,
    with_scratch_memory,
)


def mark_configured(stream):
    config = cu.CUlaunchConfig()
    config.gridDimX, config.blockDimX, config.hStream = GRID["blocks"], GRID["threads"], stream
    config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
    ok(cu.cuLaunchKernelEx(config, gpu.kernel("mark_sms"), gpu.arguments(marks()), 0))


def run_once(graph):
    ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(graph, 0)), 0))


def nested():
    outer = ok(cu.cuGraphCreate(0))
    ok(cu.cuGraphAddChildGraphNode(outer, None, 0, captured(mark)))
    return outer


STYLES = {
    "legacy stream": lambda: mark(0),
    "per-thread stream": lambda: mark(cu.CUstream(2)),
    "blocking stream": lambda: mark(gpu.new_stream(blocking=True)),
    "non-blocking stream": lambda: mark(gpu.new_stream()),
    "extended launch": lambda: mark_configured(gpu.new_stream()),
    "graph": lambda: run_once(captured(mark)),
    "child graph": lambda: run_once(nested()),
    "graph that cannot be cloned": lambda: run_once(captured(with_scratch_memory)),
}


def sms_by_style():
    return {style: sms_marked_by(work) for style, work in STYLES.items()}


@pytest.mark.contract
def test_every_style_of_launch_follows_the_fence(pages, guest):
    seen = []
    for mask, size in ((TWO_GROUPS, 16), (THREE_OTHERS, 24)):
        pages.set_fence(mask)
        by_style = guest.call(sms_by_style)
        seen.append(by_style["legacy stream"])
        assert len(seen[-1]) == size
        assert by_style == dict.fromkeys(STYLES, seen[-1])
    assert not set(seen[0]) & set(seen[1])
    assert pages.unfenced_launches == 0


def drop_source():
    ok(cu.cuGraphDestroy(state["graph"]))


@pytest.mark.contract
def test_graph_moves_after_its_source_is_gone(pages, guest):
    pages.set_fence(TWO_GROUPS)
    guest.call(keep_graph)
    guest.call(drop_source)
    counts = []
    for mask in (TWO_GROUPS, THREE_OTHERS, 0, TWO_GROUPS):
        pages.set_fence(mask)
        counts.append(guest.call(sms_of_kept_graph))
    assert counts[:2] + counts[3:] == [16, 24, 16]
    assert counts[2] > 40


@pytest.mark.contract
def test_graph_from_before_the_first_fence_moves(pages, guest):
    guest.call(keep_graph)
    assert guest.call(sms_of_kept_graph) > 40
    pages.set_fence(TWO_GROUPS)
    assert (guest.call(sms_of_kept_graph), pages.unfenced_launches) == (16, 0)


def begin_capture():
    marks(), gpu.kernel("mark_sms")
    state["stream"] = gpu.new_stream()
    ok(cu.cuStreamBeginCapture(state["stream"], cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))


def finish_capture():
    ok(cu.cuEventRecord(ok(cu.cuEventCreate(2)), state["stream"]))
    mark(state["stream"])
    state["exec"] = ok(cu.cuGraphInstantiate(ok(cu.cuStreamEndCapture(state["stream"])), 0))


@pytest.mark.contract
def test_first_fence_can_come_during_a_capture(pages, guest):
    guest.call(begin_capture)
    pages.set_fence(TWO_GROUPS)
    guest.call(finish_capture)
    assert guest.call(sms_of_kept_graph) == 16


def change_kept_graph(how):
    """Makes the graph mark another buffer."""
    node = ok(cu.cuGraphGetNodes(state["graph"], 1))[0][0]
    state["marks"] = gpu.alloc(256)
    if how == "update":
        ok(cu.cuGraphExecUpdate(state["exec"], captured(mark)))
        return
    value = ctypes.c_uint64(marks())
    pointers = (ctypes.c_void_p * 1)(ctypes.addressof(value))
    parameters = ok(cu.cuGraphKernelNodeGetParams(node))
    parameters.kernelParams = ctypes.addressof(pointers)
    ok(cu.cuGraphExecKernelNodeSetParams(state["exec"], node, parameters))


@pytest.mark.parametrize("how", ["update", "set parameters"])
@pytest.mark.contract
def test_changes_to_a_graph_reach_every_fence(pages, guest, how):
    pages.set_fence(TWO_GROUPS)
    guest.call(keep_graph)
    pages.set_fence(THREE_OTHERS)
    assert guest.call(sms_of_kept_graph) == 24
    guest.call(change_kept_graph, how)
    assert guest.call(sms_of_kept_graph) == 24
    pages.set_fence(TWO_GROUPS)
    assert guest.call(sms_of_kept_graph) == 16
    assert pages.unfenced_launches == 0


@pytest.mark.contract
def test_graph_edited_after_an_update_from_another_stays_on_its_old_fence_until_the_next_update(pages, guest):
    pages.set_fence(TWO_GROUPS)
    guest.call(keep_graph)
    guest.call(change_kept_graph, "update")
    guest.call(change_kept_graph, "set parameters")
    assert (guest.call(sms_of_kept_graph), pages.unfenced_launches) == (16, 0)
    pages.set_fence(THREE_OTHERS)
    assert (guest.call(sms_of_kept_graph), pages.unfenced_launches) == (16, 1)
    guest.call(change_kept_graph, "update")
    assert (guest.call(sms_of_kept_graph), pages.unfenced_launches) == (24, 1)


def update_often():
    for _ in range(40):
        change_kept_graph("update")


@pytest.mark.contract
def test_graph_that_was_updated_all_the_time_moves_with_its_next_update(pages, guest):
    guest.call(keep_graph)
    guest.call(update_often)
    pages.set_fence(TWO_GROUPS)
    assert (guest.call(sms_of_kept_graph) == 16) == (pages.unfenced_launches == 0) != pages.first_process_asks_for_turns
    guest.call(change_kept_graph, "update")
    assert guest.call(sms_of_kept_graph) == 16


def enable_kept_node(enabled):
    ok(cu.cuGraphNodeSetEnabled(state["exec"], ok(cu.cuGraphGetNodes(state["graph"], 1))[0][0], enabled))


@pytest.mark.contract
def test_disabled_node_stays_disabled_on_a_new_fence(pages, guest):
    pages.set_fence(TWO_GROUPS)
    guest.call(keep_graph)
    guest.call(enable_kept_node, 0)
    assert guest.call(sms_of_kept_graph) == 0
    pages.set_fence(THREE_OTHERS)
    assert guest.call(sms_of_kept_graph) == 0
    guest.call(enable_kept_node, 1)
    assert guest.call(sms_of_kept_graph) == 24


def cooperate(blocks):
    def work():
        ok(cu.cuLaunchCooperativeKernel(gpu.kernel("mark_sms"), blocks, 1, 1, 1024, 1, 1, 0, 0, gpu.arguments(marks())))

    return len(sms_marked_by(work))


@pytest.mark.contract
def test_cooperative_launch_too_large_for_the_fence_runs_outside_it_and_is_counted(pages, guest):
    pages.set_fence(TWO_GROUPS)
    assert guest.call(cooperate, 16) <= 16
    assert pages.unfenced_launches == 0
    assert guest.call(cooperate, 56) > 16
    assert pages.unfenced_launches == 1


def sms_in_own_context():
    ok(cu.cuInit(0))
    ok(cu.cuCtxCreate(None, 0, 0))
    return {style: len(sms) for style, sms in sms_by_style().items()}


@pytest.mark.contract
def test_context_from_cuctxcreate_is_fenced_too(pages, driver_env, start_agent):
    pages.set_fence(TWO_GROUPS)
    assert start_agent(driver_env | pages.env).call(sms_in_own_context) == dict.fromkeys(STYLES, 16)


def try_launch():
    return gpu.code_of(gpu.launch, "nothing", 0)


@pytest.mark.contract
def test_fence_that_cannot_be_built_stops_the_launch_with_a_reason(pages, guest):
    pages.set_fence(1 << 62)
    assert guest.call(try_launch) == cu.CUresult.CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION
    assert "compute limit of partition by-hand cannot be enforced" in guest.stderr


def test_limited_partitions_get_disjoint_sms(tranche):
    agents = [tranche.agent("--memory", "1Gi", "--compute-limit", "40%") for _ in range(2)]
    sets = []
    for agent in agents:
        agent.call(gpu.start)
        sets.append(set(agent.call(sms_by_style)["graph"]))
    assert [len(sms) for sms in sets] == [52, 48]
    assert not sets[0] & sets[1]
