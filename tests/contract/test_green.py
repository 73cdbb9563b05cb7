"""Green contexts, and what decides the SMs that a kernel runs on."""

import pytest
from cuda.bindings import driver as cu

from contract.card import MIB, NON_BLOCKING, SM_RESOURCE, device_attribute, error, ok, order

pytestmark = pytest.mark.contract


def fence(card, first_group=0, groups=1):
    green = card.green(card.groups()[0][first_group : first_group + groups])
    card.streams.append(ok(cu.cuGreenCtxStreamCreate(green, NON_BLOCKING, 0)))
    return green, card.streams[-1]


def sms_of(card, stream):
    seen = card.zeroed(256)
    card.mark(stream, seen)
    return card.marked(seen)


def marking_graph(card, stream, seen):
    graph = card.capture(stream, lambda: card.mark(stream, seen))
    return graph, ok(cu.cuGraphGetNodes(graph, 1))[0][0]


def sms_of_graph(card, graph, stream, seen):
    ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(graph, 0)), stream))
    ok(cu.cuStreamSynchronize(stream))
    return card.marked(seen)


def test_a_split_accounts_for_every_sm(card):
    groups, rest = card.groups()
    assert {group.sm.smCount for group in groups} == {8}
    assert 8 * len(groups) + rest.sm.smCount == device_attribute("MULTIPROCESSOR_COUNT")


def test_groups_of_one_split_do_not_overlap(card):
    one, two = sms_of(card, fence(card)[1]), sms_of(card, fence(card, 1, 2)[1])
    assert (len(one), len(two), one & two) == (8, 16, set())
    assert sms_of(card, fence(card)[1]) == one
    assert len(sms_of(card, 0)) == device_attribute("MULTIPROCESSOR_COUNT")


def test_a_green_context_costs_a_little_memory(card):
    before = card.held()
    greens = [card.green(card.groups()[0][:1]) for _ in range(4)]
    assert 0 < card.held() - before <= 64 * MIB
    for green in greens:
        ok(cu.cuGreenCtxDestroy(green))


def test_a_green_context_takes_more_as_streams_and_graphs_are_made(card):
    green = card.green(card.groups()[0][:1])
    before = card.held()
    card.streams += [ok(cu.cuGreenCtxStreamCreate(green, NON_BLOCKING, 0)) for _ in range(16)]
    with_streams, stream = card.held(), card.streams[-1]
    graph = card.capture(stream, lambda: [card.launch("nothing", stream) for _ in range(5000)])
    instance = ok(cu.cuGraphInstantiate(graph, 0))
    assert before < with_streams < card.held() <= before + 64 * MIB
    ok(cu.cuGraphExecDestroy(instance))


def test_a_green_stream_must_be_non_blocking_and_takes_no_attributes_from_a_primary_one(card):
    green, stream = fence(card)
    assert error(cu.cuGreenCtxStreamCreate(green, 0, 0)) == "INVALID_VALUE"
    assert error(cu.cuStreamCopyAttributes(stream, card.stream())) == "INVALID_VALUE"


def test_primary_events_order_green_streams_and_a_primary_synchronisation_waits_for_them(card):
    stream, (_, twin), cell, event = card.stream(), fence(card), card.zeroed(), ok(cu.cuEventCreate(0))
    for addend, (here, after) in enumerate([(stream, twin), (twin, stream), (stream, twin)], 1):
        card.step(here, cell, addend, ms=20 // addend)
        ok(cu.cuEventRecord(event, here))
        ok(cu.cuStreamWaitEvent(after, event, 0))
    card.step(twin, cell, 4, ms=20)
    assert card.value(cell) == order(1, 2, 3, 4)


def test_making_a_green_context_waits_for_running_work(card):
    stream = card.stream()
    card.step(stream, card.zeroed(), 1, ms=300)
    fence(card)
    assert error(cu.cuStreamQuery(stream)) == "SUCCESS"


@pytest.mark.parametrize(("flags", "waits"), [(2, False), (0, True)], ids=["plain event", "timed event"])
def test_a_primary_synchronisation_overlooks_a_green_graph_unless_a_timed_event_follows(card, flags, waits):
    (_, twin), cell = fence(card), card.zeroed()
    instance = ok(cu.cuGraphInstantiate(card.capture(twin, lambda: card.step(twin, cell, 1, ms=1000)), 0))
    ok(cu.cuGraphLaunch(instance, twin))
    ok(cu.cuEventRecord(ok(cu.cuEventCreate(flags)), twin))
    ok(cu.cuCtxSynchronize())
    assert error(cu.cuStreamQuery(twin)) == ("SUCCESS" if waits else "NOT_READY")
    ok(cu.cuStreamSynchronize(twin))


def test_a_green_context_can_be_made_current(card):
    green, stream = fence(card)
    context = ok(cu.cuCtxFromGreenCtx(green))
    assert int(ok(cu.cuStreamGetCtx(stream))) == int(context) != int(card.context)
    assert ok(cu.cuCtxGetDevResource(context, SM_RESOURCE)).sm.smCount == 8
    expected = sms_of(card, stream)
    ok(cu.cuCtxSetCurrent(context))
    assert sms_of(card, card.stream()) == expected


def test_a_graph_runs_where_it_was_captured_whichever_stream_launches_it(card):
    (_, twin), stream, seen = fence(card), card.stream(), card.zeroed(256)
    assert len(sms_of_graph(card, marking_graph(card, twin, seen)[0], stream, seen)) == 8
    assert len(sms_of_graph(card, marking_graph(card, stream, seen)[0], twin, seen)) > 8


@pytest.mark.parametrize("by", ["func", "kern"])
def test_a_node_moves_to_another_context_only_when_its_code_is_given_as_a_kernel(card, by):
    (green, _), stream, seen = fence(card), card.stream(), card.zeroed(256)
    graph, node = marking_graph(card, stream, seen)
    params = ok(cu.cuGraphKernelNodeGetParams(node))
    assert int(params.func) and not int(params.kern) and int(params.ctx) == int(card.context)
    params.ctx = ok(cu.cuCtxFromGreenCtx(green))
    if by == "kern":
        params.kern, params.func = int(params.func), 0
    ok(cu.cuGraphKernelNodeSetParams(node, params))
    expected = 8 if by == "kern" else device_attribute("MULTIPROCESSOR_COUNT")
    assert len(sms_of_graph(card, graph, stream, seen)) == expected


def test_an_update_cannot_move_a_graph_to_another_context(card):
    seen = card.zeroed(256)
    instance = ok(cu.cuGraphInstantiate(marking_graph(card, card.stream(), seen)[0], 0))
    fenced = marking_graph(card, fence(card)[1], seen)[0]
    assert error(cu.cuGraphExecUpdate(instance, fenced)) == "GRAPH_EXEC_UPDATE_FAILURE"


def test_a_cooperative_launch_that_is_too_large_for_a_fence_fails_and_harms_nothing(card):
    def launch(stream):
        blocks = device_attribute("MULTIPROCESSOR_COUNT")
        return error(cu.cuLaunchCooperativeKernel(card.kernels["nothing"], blocks, 1, 1, 1024, 1, 1, 0, stream, 0))

    assert launch(fence(card)[1]) == "COOPERATIVE_LAUNCH_TOO_LARGE"
    assert launch(card.stream()) == "SUCCESS"
    ok(cu.cuCtxSynchronize())
