"""Activity, pacing, turns and the time limit, with the test in the daemon's place.

Bounds on time are all from below, or on GPU time, so that a slow machine cannot fail them.
"""

import select
import threading
import time

import pytest
from cuda.bindings import driver as cu

from support import gpu
from support.gpu import ok
from support.tranche import eventually

MS = 1_000_000
LEGACY, PER_THREAD = 1, 2
state = {}


def stream_of(kind):
    return {"legacy": LEGACY, "per-thread": PER_THREAD}.get(kind) or gpu.new_stream(blocking=kind == "blocking")


def launch_behind_a_flag(kind):
    state["flag"], stream = gpu.Flag(), stream_of(kind)
    gpu.kernel("nothing")
    state["flag"].block(stream)
    gpu.launch("nothing", stream)


def set_flag():
    return state["flag"].set()


@pytest.mark.contract
@pytest.mark.parametrize("fence", [None, 0b11])
def test_process_is_active_until_its_work_has_finished(pages, guest, fence):
    assert not pages.first_process_is_active
    if fence:
        pages.set_fence(fence)
        guest.call(spin, 1, 0)
    for kind in ("legacy", "per-thread", "blocking", "non-blocking"):
        before_s = pages.busy_s
        guest.call(launch_behind_a_flag, kind)
        eventually(lambda: pages.busy_s > before_s + 0.2)  # noqa: B023
        assert pages.first_process_is_active
        assert guest.call(set_flag)
        eventually(lambda: not pages.first_process_is_active)


def spin(count, ns, kind="non-blocking", as_graph=False):
    """Returns how long it took, and the most launches that were unfinished at once."""
    stream = stream_of(kind)
    gpu.kernel("spin")
    graph = as_graph and ok(cu.cuGraphInstantiate(gpu.capture(stream, lambda: gpu.launch("spin", stream, ns)), 0))
    events = [ok(cu.cuEventCreate(2)) for _ in range(count)]
    most = finished = 0
    began = time.monotonic()
    for launched, event in enumerate(events, 1):
        ok(cu.cuGraphLaunch(graph, stream)) if graph else gpu.launch("spin", stream, ns)
        ok(cu.cuEventRecord(event, stream))
        while finished < launched and cu.cuEventQuery(events[finished])[0] == cu.CUresult.CUDA_SUCCESS:
            finished += 1
        most = max(most, launched - finished)
    ok(cu.cuStreamSynchronize(stream))
    return {"seconds": time.monotonic() - began, "most_in_flight": most}


@pytest.mark.contract
@pytest.mark.parametrize("fence", [None, 0b11])
@pytest.mark.parametrize("as_graph", [False, True])
def test_borrower_keeps_little_in_flight(pages, guest, fence, as_graph):
    if fence:
        pages.set_fence(fence)
    assert guest.call(spin, 20, 10 * MS, "non-blocking", as_graph)["most_in_flight"] > 5
    pages.pace()
    assert guest.call(spin, 20, 10 * MS, "non-blocking", as_graph)["most_in_flight"] <= 4


@pytest.mark.contract
def test_window_is_bounded_when_a_short_kernel_turns_long(pages, guest):
    pages.pace()
    guest.call(spin, 300, 0)
    assert guest.call(spin, 200, 2 * MS)["most_in_flight"] <= 100
    assert guest.call(spin, 50, 2 * MS)["most_in_flight"] <= 4


def fill_a_blocked_stream():
    flag, stream = gpu.Flag(), gpu.new_stream()
    gpu.kernel("spin")
    flag.block(stream)
    for _ in range(60):
        gpu.launch("spin", stream, MS)
    in_time = flag.set()
    ok(cu.cuStreamSynchronize(stream))
    return in_time


@pytest.mark.contract
@pytest.mark.parametrize("limit", [0, 40])
def test_work_that_waits_for_later_launches_is_not_deadlocked(pages, guest, limit):
    pages.pace(limit_percent=limit)
    assert guest.call(fill_a_blocked_stream)


@pytest.mark.contract
@pytest.mark.parametrize(("count", "ns"), [(800, MS // 2), (20, 20 * MS)])
def test_time_limit_holds_with_no_daemon(pages, guest, count, ns):
    pages.pace(limit_percent=25)
    pages.lease(-1)
    assert 0.4 / guest.call(spin, count, ns)["seconds"] < 0.31
    assert pages.throttled_s > 0.3


def test_processes_share_one_time_limit(pages, guest, driver_env, start_agent):
    sibling = start_agent(driver_env | pages.env)
    sibling.call(gpu.start)
    pages.pace(limit_percent=10)
    guest.call(spin, 1, 300 * MS)
    assert sibling.call(spin, 1, 0)["seconds"] > 1


def use_a_stream_for_each_task():
    gpu.kernel("spin")
    event, began = ok(cu.cuEventCreate(2)), time.monotonic()
    for _ in range(20):
        stream = gpu.new_stream()
        gpu.launch("spin", stream, 20 * MS)
        ok(cu.cuEventRecord(event, stream))
        ok(cu.cuStreamDestroy(stream))
        ok(cu.cuEventSynchronize(event))
    return 0.4 / (time.monotonic() - began)


@pytest.mark.contract
def test_work_on_a_destroyed_stream_still_counts(pages, guest):
    pages.pace(limit_percent=25)
    assert guest.call(use_a_stream_for_each_task) < 0.31


def test_long_unknown_kernels_do_not_get_past_the_window(pages, guest):
    pages.pace()
    assert guest.call(spin, 8, 400 * MS)["most_in_flight"] <= 5


def alternate_short_and_long():
    stream, began = gpu.new_stream(), time.monotonic()
    for ns in [MS // 10, 100 * MS] * 12:
        gpu.launch("spin", stream, ns)
        ok(cu.cuStreamSynchronize(stream))
    return 1.2 / (time.monotonic() - began)


def test_held_sibling_does_not_make_a_long_kernel_free(pages, guest, driver_env, start_agent):
    sibling = start_agent(driver_env | pages.env)
    sibling.call(gpu.start)
    pages.pace(limit_percent=25)
    guest.send(alternate_short_and_long)
    while not has_answered(guest, 0.002):
        sibling.call(spin, 1, 0)
    assert guest.receive() < 0.6


def has_answered(agent, seconds):
    return bool(select.select([agent.process.stdout], [], [], seconds)[0])


@pytest.mark.contract
@pytest.mark.parametrize("end", ["its turn comes", "the lease runs out"])
def test_launch_waits_for_its_turn_and_asks_for_it(pages, guest, end):
    pages.pace()
    pages.lease(3600)
    pages.set_waiting(True)
    guest.send(spin, 1, 0)
    eventually(lambda: pages.first_process_is_active and pages.throttled_s > 0.2)
    assert not has_answered(guest, 0)
    assert pages.charged_s == 0
    pages.set_waiting(False) if end == "its turn comes" else pages.lease(-1)
    assert guest.receive()["seconds"] < 9


def record_for(seconds):
    stream, nodes = gpu.new_stream(), 0
    gpu.kernel("spin")

    def record():
        nonlocal nodes
        for _ in range(int(seconds * 1000)):
            gpu.launch("spin", stream, 10 * MS)
            nodes += 1
            time.sleep(0.001)

    return ok(cu.cuGraphGetNodes(gpu.capture(stream, record), 0))[1] == nodes


@pytest.mark.contract
def test_launches_that_are_only_recorded_are_neither_held_nor_charged(pages, guest):
    pages.pace(limit_percent=40)
    pages.lease(3600)
    pages.set_waiting(True)
    assert guest.call(record_for, 0.2)
    assert (pages.charged_s, pages.throttled_s) == (0, 0)


def capture_beside_running_work():
    """Streams that have work in flight begin and join captures, while another thread keeps launching."""
    context, done = ok(cu.cuCtxGetCurrent()), threading.Event()
    origin, joiner, other = gpu.new_stream(blocking=True), gpu.new_stream(), gpu.new_stream()
    fork, join = ok(cu.cuEventCreate(2)), ok(cu.cuEventCreate(2))
    gpu.kernel("spin")
    failures = []

    def keep_launching():
        ok(cu.cuCtxSetCurrent(context))
        while not done.wait(0.001):
            failures.append(gpu.code_of(gpu.launch, "spin", other, MS // 10))

    def record():
        ok(cu.cuEventRecord(fork, origin))
        ok(cu.cuStreamWaitEvent(joiner, fork, 0))
        gpu.launch("spin", joiner, 0)
        time.sleep(0.003)
        ok(cu.cuEventRecord(join, joiner))
        ok(cu.cuStreamWaitEvent(origin, join, 0))

    thread = threading.Thread(target=keep_launching)
    thread.start()
    try:
        for _ in range(60):
            for stream in (LEGACY, origin, joiner):
                gpu.launch("spin", stream, MS)
            assert ok(cu.cuGraphGetNodes(gpu.capture(origin, record), 0))[1] == 1
    finally:
        done.set()
        thread.join()
    ok(cu.cuCtxSynchronize())
    return sorted(set(failures))


@pytest.mark.contract
@pytest.mark.parametrize("governed", [False, True])
def test_watching_and_throttling_invalidate_no_capture(pages, guest, governed):
    if governed:
        pages.pace(limit_percent=60)
        pages.set_fence(0b11)
    assert guest.call(capture_beside_running_work) == [0]


def come_and_go():
    for _ in range(3):
        for _ in range(100):
            stream = gpu.new_stream()
            gpu.launch("spin", stream, MS // 5)
            ok(cu.cuStreamDestroy(stream))
        gpu.launch("spin", gpu.new_stream(), 5 * MS)
        ok(cu.cuDevicePrimaryCtxRelease(0))
        gpu.forget_modules()
        gpu.start()
    gpu.launch("spin", LEGACY, 20 * MS)


@pytest.mark.contract
@pytest.mark.parametrize("paced", [False, True])
def test_streams_contexts_and_the_process_can_end_while_watched(pages, guest, paced):
    if paced:
        pages.pace(limit_percent=90)
    guest.call(come_and_go)
    assert guest.close() == 0
    assert not pages.first_process_is_active
