"""Capturing, cloning and updating graphs."""

import pytest
from cuda.bindings import driver as cu

from contract.card import MIB, RELAXED, error, ok, order, words

pytestmark = pytest.mark.contract


def steps(card, cell, *addends):
    stream = card.stream()
    return card.capture(stream, lambda: [card.step(stream, cell, addend, ms=5) for addend in addends])


def root_of(graph):
    return ok(cu.cuGraphGetRootNodes(graph, 1))[0][0]


def step_params(card, cell, addend):
    params = cu.CUDA_KERNEL_NODE_PARAMS()
    params.func = card.kernels["step"]
    params.gridDimX = params.gridDimY = params.gridDimZ = params.blockDimX = params.blockDimY = params.blockDimZ = 1
    params.kernelParams = words(cell, addend, 0)
    return params


def run(graph):
    ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(graph, 0)), 0))


def test_a_capture_runs_nothing_and_keeps_forks_and_joins(card):
    main, side, cell, event = card.stream(), card.stream(), card.zeroed(), ok(cu.cuEventCreate(0))

    def record():
        card.step(main, cell, 1, ms=20)
        ok(cu.cuEventRecord(event, main))
        ok(cu.cuStreamWaitEvent(side, event, 0))
        assert ok(cu.cuStreamIsCapturing(side)) == cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE
        card.step(side, cell, 2, ms=10)
        ok(cu.cuEventRecord(event, side))
        ok(cu.cuStreamWaitEvent(main, event, 0))
        card.step(main, cell, 3)

    graph = card.capture(main, record)
    assert card.value(cell) == 0
    run(graph)
    assert card.value(cell) == order(1, 2, 3)


def test_a_fork_must_be_joined(card):
    main, side, event = card.stream(), card.stream(), ok(cu.cuEventCreate(0))
    ok(cu.cuStreamBeginCapture(main, RELAXED))
    ok(cu.cuEventRecord(event, main))
    ok(cu.cuStreamWaitEvent(side, event, 0))
    card.launch("nothing", side)
    assert error(cu.cuStreamEndCapture(main)) == "STREAM_CAPTURE_UNJOINED"


@pytest.mark.parametrize("call", ["query", "synchronize", "allocate", "legacy", "outside event"])
def test_a_forbidden_call_invalidates_the_capture(card, call):
    stream, cell, event = card.stream(0), card.zeroed(), ok(cu.cuEventCreate(0))
    card.step(stream, cell, 1, ms=20)
    ok(cu.cuEventRecord(event, stream))
    make_call, reason = {
        "query": (lambda: cu.cuStreamQuery(stream), "UNSUPPORTED"),
        "synchronize": (cu.cuCtxSynchronize, "UNSUPPORTED"),
        "allocate": (lambda: cu.cuMemAlloc(16 * MIB), "UNSUPPORTED"),
        "legacy": (lambda: cu.cuMemsetD8Async(cell, 0, 8, 0), "IMPLICIT"),
        "outside event": (lambda: cu.cuStreamWaitEvent(stream, event, 0), "ISOLATION"),
    }[call]
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    answer, end = make_call(), cu.cuStreamEndCapture(stream)
    assert (error(answer), error(end)) == (f"STREAM_CAPTURE_{reason}", "STREAM_CAPTURE_INVALIDATED")


def test_a_thread_in_relaxed_mode_may_allocate_during_a_capture(card):
    stream = card.stream()
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    usual = ok(cu.cuThreadExchangeStreamCaptureMode(RELAXED))
    ok(cu.cuMemAlloc(16 * MIB))
    ok(cu.cuThreadExchangeStreamCaptureMode(usual))
    ok(cu.cuStreamEndCapture(stream))


def test_launches_of_one_instance_never_overlap(card):
    cell = card.zeroed()
    instance = ok(cu.cuGraphInstantiate(steps(card, cell, 1, 2), 0))
    for stream in (card.stream(), card.stream()):
        ok(cu.cuGraphLaunch(instance, stream))
    assert card.value(cell) == order(1, 2, 1, 2)


def test_a_clone_is_changed_apart_from_its_original(card):
    cell = card.zeroed()
    graph = steps(card, cell, 1, 2)
    clone = ok(cu.cuGraphClone(graph))
    node = ok(cu.cuGraphNodeFindInClone(root_of(graph), clone))
    ok(cu.cuGraphKernelNodeSetParams(node, step_params(card, cell, 7)))
    run(graph)
    run(clone)
    assert card.value(cell) == order(1, 2, 7, 2)


def test_a_child_graph_is_a_copy_that_can_be_edited_in_place(card):
    cell, parent = card.zeroed(), ok(cu.cuGraphCreate(0))
    child = steps(card, cell, 1, 2)
    node = ok(cu.cuGraphAddChildGraphNode(parent, None, 0, child))
    ok(cu.cuGraphDestroy(child))
    ok(cu.cuGraphAddKernelNode(parent, [node], 1, step_params(card, cell, 3)))
    embedded = ok(cu.cuGraphChildGraphNodeGetGraph(node))
    ok(cu.cuGraphKernelNodeSetParams(root_of(embedded), step_params(card, cell, 7)))
    run(parent)
    assert card.value(cell) == order(7, 2, 3)


def test_changes_to_an_instance_affect_only_later_launches(card):
    cell = card.zeroed()
    graph = steps(card, cell, 1, 2)
    instance = ok(cu.cuGraphInstantiate(graph, 0))
    ok(cu.cuGraphLaunch(instance, 0))
    ok(cu.cuGraphExecKernelNodeSetParams(instance, root_of(graph), step_params(card, cell, 3)))
    ok(cu.cuGraphLaunch(instance, 0))
    ok(cu.cuGraphNodeSetEnabled(instance, root_of(graph), 0))
    ok(cu.cuGraphLaunch(instance, 0))
    ok(cu.cuGraphExecUpdate(instance, steps(card, cell, 4, 5)))
    ok(cu.cuGraphLaunch(instance, 0))
    assert card.value(cell) == order(1, 2, 3, 2, 2, 5)


def test_an_update_cannot_change_the_topology(card):
    cell = card.zeroed()
    instance = ok(cu.cuGraphInstantiate(steps(card, cell, 1, 2), 0))
    assert error(cu.cuGraphExecUpdate(instance, steps(card, cell, 3))) == "GRAPH_EXEC_UPDATE_FAILURE"
    ok(cu.cuGraphLaunch(instance, 0))
    assert card.value(cell) == order(1, 2)


@pytest.mark.parametrize(("question", "harmless"), [("flags", False), ("context", True), ("attribute", True)])
def test_asking_about_a_stream_that_is_being_captured(card, question, harmless):
    stream = card.stream()
    ok(cu.cuStreamBeginCapture(stream, RELAXED))
    {
        "flags": lambda: cu.cuStreamGetFlags(stream),
        "context": lambda: cu.cuStreamGetCtx(stream),
        "attribute": lambda: cu.cuStreamGetAttribute(stream, cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PRIORITY),
    }[question]()
    assert (cu.cuStreamEndCapture(stream)[0] == cu.CUresult.CUDA_SUCCESS) == harmless
