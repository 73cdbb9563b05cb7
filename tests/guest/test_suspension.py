"""Memory leaves the card and comes back as it was, whichever way the program got it."""

import itertools
import os
import select
import threading
import time

import pytest
from cuda.bindings import driver as cu

from contract import card
from contract.test_pools import make_pool
from guest.test_heap import export, open_handle
from support import gpu, swap
from support.gpu import MiB, ok
from support.marks import THREE_OTHERS, TWO_GROUPS
from support.pages import DRAIN, MOVE_OUT, RUN
from support.swap import filled, is_intact
from support.tranche import eventually

PAGE = 2 * MiB
state = {}


class Job:
    """A partition with a name of its own, since tests on a real card share a daemon."""

    numbers = itertools.count()

    def __init__(self, tranche, *flags):
        self.tranche, self.name = tranche, f"swap-{os.getpid()}-{next(self.numbers)}"
        self.agent = tranche.agent("--name", self.name, "--memory", "4Gi", *flags)
        self.call = self.agent.call
        self.call(gpu.start)

    def join(self):
        return self.tranche.agent_in(self.name)

    def suspend(self):
        return swap.suspend(self.tranche, self.name)

    def resume(self):
        swap.resume(self.tranche, self.name)

    def cycle(self):
        """Returns how much moved."""
        moved = self.suspend()["hostBytes"]
        self.resume()
        return moved

    def on_card(self, outsider):
        return dict(outsider.call(gpu.nvml_processes))[self.agent.pid]


@pytest.fixture
def job(tranche):
    return Job(tranche)


def is_waiting(agent):
    return not select.select([agent.process.stdout], [], [], 0.3)[0]


@pytest.mark.contract
@pytest.mark.parametrize("flags", [("--isolation", "timeslice"), ("--isolation", "mps", "--compute-limit", "30%")])
def test_memory_leaves_the_card_and_returns_equal(tranche, flags):
    job, outsider = Job(tranche, *flags), tranche.outsider()
    blocks = job.call(filled, 1000, 70_000, 5 * MiB + 1, 64 * MiB)
    before = job.on_card(outsider)

    suspension = job.suspend()

    assert suspension["hostBytes"] == 72 * MiB
    assert before - job.on_card(outsider) >= 70 * MiB
    assert abs(suspension["residentBytes"] - job.on_card(outsider)) <= PAGE
    assert job.suspend() == suspension
    job.resume()
    job.resume()
    assert is_intact(job.agent, blocks)
    assert [job.call(gpu.free, address) for address, _, _ in blocks] == [0] * 4
    assert job.cycle() == 0


@pytest.mark.contract
def test_many_cycles_leave_nothing_behind(tranche, job):
    outsider = tranche.outsider()
    blocks = job.call(filled, 1000, 16 * MiB)
    job.call(map_in_every_way)

    def figures():
        return job.on_card(outsider), job.call(gpu.used), len(os.listdir(f"/proc/{job.agent.pid}/fd"))

    job.cycle(), job.cycle()
    host_before, before = swap.host_bytes_of(job.agent.pid), figures()
    for _ in range(30):
        job.cycle()
    assert figures() == before
    eventually(lambda: swap.host_bytes_of(job.agent.pid) - host_before < 8 * MiB)
    assert is_intact(job.agent, blocks)


def test_host_memory_goes_back_after_a_resume_and_after_a_drain_that_lapses(pages, guest):
    size = 64 * MiB
    guest.call(gpu.alloc, size)
    swap.obey(pages, MOVE_OUT)

    def has_a_copy():
        return swap.copy_bytes_of(guest.pid) >= size

    assert has_a_copy()
    swap.obey(pages, RUN)
    eventually(lambda: not has_a_copy())
    pages.order(DRAIN)
    eventually(has_a_copy)
    pages.order(DRAIN, drain_s=0.2)
    eventually(lambda: not has_a_copy())
    assert guest.call(gpu.try_alloc, PAGE) == 0


def test_a_move_that_is_cut_short_either_way_loses_nothing(pages, guest):
    blocks = guest.call(filled, *[3 * PAGE] * 8)
    guest.call(map_in_every_way)
    guest.call(gpu.inject, "fail-alloc=30")
    swap.give_random_orders(pages, 100)
    swap.obey(pages, MOVE_OUT)
    assert pages.moved_bytes_of(0) == 29 * PAGE
    pages.order(RUN)
    guest.call(gpu.inject, "")
    assert is_intact(guest, blocks)
    guest.call(check_and_free_every_way)
    assert pages.moved_bytes_of(0) == 0


def access_of(address, device=0):
    location = cu.CUmemLocation()
    card.on_device(location, device)
    return int(ok(cu.cuMemGetAccess(location, address)))


def set_access(address, flags):
    access = cu.CUmemAccessDesc()
    card.on_device(access.location)
    access.flags = cu.CUmemAccess_flags(flags)
    ok(cu.cuMemSetAccess(address, PAGE, [access], 1))


def new_handle():
    return int(ok(cu.cuMemCreate(PAGE, card.vmm_properties(), 0)))


def map_in_every_way():
    for name in ("twice", "released", "released and read-only", "unmapped", "retained"):
        handle = new_handle()
        address = card.map_handle(handle, PAGE)
        gpu.write(address, name)
        state[name] = handle, address
    state["alias"] = card.map_handle(state["twice"][0], PAGE)
    set_access(state["alias"], 1)
    ok(cu.cuMemRelease(state["released"][0]))
    ok(cu.cuMemRelease(state["released and read-only"][0]))
    set_access(state["released and read-only"][1], 1)
    ok(cu.cuMemUnmap(state["unmapped"][1], PAGE))
    for _ in range(2):
        ok(cu.cuMemRetainAllocationHandle(state["retained"][1]))


def check_and_free_every_way():
    alias = state.pop("alias")
    fresh = [new_handle() for _ in range(64)]  # the driver may give these the old handles' values
    assert len({*fresh, *(handle for handle, _ in state.values())}) == 64 + 5
    for handle in fresh:
        ok(cu.cuMemRelease(handle))

    handle, address = state["unmapped"]
    assert card.error(cu.cuMemRetainAllocationHandle(address)) != "SUCCESS"
    ok(cu.cuMemMap(address, PAGE, 0, handle, 0))
    set_access(address, 3)
    assert [gpu.read(address, len(name)) for name, (_, address) in state.items()] == list(state)
    assert [access_of(address) for _, address in state.values()] + [access_of(alias)] == [3, 3, 1, 3, 3, 1]
    gpu.write(state["twice"][1], "again")
    assert gpu.read(alias, 5) == "again"

    ok(cu.cuMemUnmap(alias, PAGE))
    for references, (handle, address) in zip([1, 0, 0, 1, 3], state.values(), strict=True):
        assert int(ok(cu.cuMemRetainAllocationHandle(address))) == handle
        assert ok(cu.cuMemGetAllocationPropertiesFromHandle(handle)).requestedHandleTypes == card.POSIX_FD
        ok(cu.cuMemUnmap(address, PAGE))
        for _ in range(references + 1):
            ok(cu.cuMemRelease(handle))


@pytest.mark.contract
def test_the_programs_own_handles_keep_their_data_mappings_access_and_references(tranche, job):
    outsider = tranche.outsider()
    job.call(filled, 1000)
    job.cycle()
    before = job.on_card(outsider)
    job.call(map_in_every_way)
    assert [job.cycle(), job.cycle()] == [6 * PAGE] * 2
    job.call(check_and_free_every_way)
    assert job.on_card(outsider) == before
    assert job.cycle() == PAGE


def zeroed_cell():
    cell = gpu.alloc(8)
    card.write(cell, bytes(8))
    return cell


def value_of(cell):
    ok(cu.cuCtxSynchronize())
    return int.from_bytes(card.read(cell, 8), "little")


def make_graph():
    cell, copy, stream = zeroed_cell(), gpu.alloc(4 * MiB), gpu.new_stream()
    gpu.kernel("step")

    def record():
        gpu.launch("step", stream, cell, 7, 0)
        ok(cu.cuMemcpyDtoDAsync(copy, cell, 8, stream))

    state["graph"] = ok(cu.cuGraphInstantiate(gpu.capture(stream, record), 0)), stream, copy


def run_graph():
    graph, stream, copy = state["graph"]
    ok(cu.cuGraphLaunch(graph, stream))
    return value_of(copy)


@pytest.mark.contract
@pytest.mark.parametrize("flags", [(), ("--compute-limit", "30%")])
def test_a_graph_runs_on_after_a_resume(tranche, flags):
    job = Job(tranche, *flags)
    job.call(make_graph)
    for runs in range(1, 4):
        assert job.call(run_graph) == card.order(*[7] * runs)
        assert job.cycle() == 3 * PAGE


@pytest.mark.contract
def test_a_graph_from_before_a_suspension_follows_a_fence_from_after_it(pages, guest):
    guest.call(make_graph)
    for runs, fence in enumerate([TWO_GROUPS, THREE_OTHERS], start=1):
        swap.obey(pages, MOVE_OUT, RUN)
        pages.set_fence(fence)
        assert guest.call(run_graph) == card.order(*[7] * runs)
    assert pages.unfenced_launches == 0


def leave_work_running():
    cell = zeroed_cell()
    gpu.launch("step", gpu.new_stream(), cell, 5, 500_000_000)
    return cell


@pytest.mark.contract
@pytest.mark.parametrize("flags", [(), ("--compute-limit", "30%")])
def test_work_in_flight_finishes_first(tranche, flags):
    job = Job(tranche, *flags)
    cell = job.call(leave_work_running)
    job.cycle()
    assert job.call(value_of, cell) == 5


def leave_graph_running_on_own_fence(destroys_stream):
    bare, cell = card.Card(), zeroed_cell()
    stream = ok(cu.cuGreenCtxStreamCreate(bare.green(bare.groups()[0][:1]), card.NON_BLOCKING, 0))
    gpu.kernel("step")
    graph = gpu.capture(stream, lambda: gpu.launch("step", stream, cell, 5, 300_000_000))
    ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(graph, 0)), stream))
    if destroys_stream:
        ok(cu.cuStreamDestroy(stream))
    return cell


@pytest.mark.contract
@pytest.mark.parametrize("destroys_stream", [False, True])
def test_a_graph_that_a_synchronisation_overlooks_finishes_first(pages, guest, destroys_stream):
    cell = guest.call(leave_graph_running_on_own_fence, destroys_stream)
    swap.obey(pages, MOVE_OUT, RUN)
    assert guest.call(value_of, cell) == 5


def start_threads():
    stop, problems = threading.Event(), []

    def churn():
        gpu.start()
        cell, stream = zeroed_cell(), gpu.new_stream()
        for steps in itertools.count(1):
            gpu.launch("step", stream, cell, 1, 0)
            block = gpu.alloc(PAGE)
            gpu.write(block, f"{steps:8}")
            assert (gpu.read(block, 8), gpu.free(block)) == (f"{steps:8}", 0)
            if stop.is_set():
                assert value_of(cell) == card.order(*[1] * steps)
                return

    gpu.kernel("step")
    threading.excepthook = lambda failure: problems.append(repr(failure.exc_value))
    threads = [threading.Thread(target=churn) for _ in range(4)]
    for thread in threads:
        thread.start()
    state["threads"] = stop, threads, problems


def stop_threads():
    stop, threads, problems = state["threads"]
    stop.set()
    for thread in threads:
        thread.join()
    return problems


@pytest.mark.contract
def test_threads_that_never_pause_lose_nothing(job):
    job.call(start_threads)
    assert max(job.cycle() for _ in range(15)) > 0
    assert job.call(stop_threads) == []


def capture_slowly():
    cell, stream = zeroed_cell(), gpu.new_stream()
    gpu.kernel("step")

    def record():
        print('{"value": "capturing"}', flush=True)
        for _ in range(10):
            time.sleep(0.05)
            gpu.launch("step", stream, cell, 1, 0)

    ok(cu.cuGraphLaunch(ok(cu.cuGraphInstantiate(gpu.capture(stream, record), 0)), stream))
    return value_of(cell)


@pytest.mark.contract
def test_an_open_capture_may_end_first(job):
    assert job.call(capture_slowly) == "capturing"
    assert job.cycle() == PAGE
    assert job.agent.receive() == card.order(*[1] * 10)


def add_fill_node(address):
    params = cu.CUDA_MEMSET_NODE_PARAMS()
    params.dst, params.elementSize, params.width, params.height = address, 1, 8, 1
    ok(cu.cuGraphAddMemsetNode(ok(cu.cuGraphCreate(0)), None, 0, params, ok(cu.cuCtxGetCurrent())))


def range_of(address):
    return [int(part) for part in ok(cu.cuMemGetAddressRange(address))]


@pytest.mark.contract
@pytest.mark.parametrize("use", [value_of, access_of, add_fill_node, range_of, gpu.free])
def test_a_call_waits_for_the_resume(job, use):
    address = job.call(gpu.alloc, PAGE)
    job.suspend()
    job.agent.send(use, address)
    assert is_waiting(job.agent)
    job.resume()
    job.agent.receive()


@pytest.mark.contract
def test_processes_move_together_with_what_they_share(job):
    sibling = job.join()
    (shared, later, own), its_own = job.call(filled, 4 * MiB, 6 * MiB, 8 * MiB), sibling.call(filled, 16 * MiB)
    _, opened = sibling.call(open_handle, job.call(export, shared[0]))

    assert job.cycle() == 34 * MiB

    assert is_intact(job.agent, [shared, later, own])
    assert is_intact(sibling, its_own)
    sibling.call(gpu.write, opened, "from a sibling")
    assert job.call(gpu.read, shared[0], 14) == "from a sibling"
    _, opened = sibling.call(open_handle, job.call(export, later[0]))
    assert is_intact(sibling, [[opened, *later[1:]]])


def take_what_cannot_move():
    exported = new_handle()
    os.close(int(ok(cu.cuMemExportToShareableHandle(exported, card.POSIX_FD, 0))))
    registered = gpu.alloc(PAGE)
    swap.register_for_rdma(registered)
    managed = ok(cu.cuMemAllocManaged(PAGE, 1))
    pooled = ok(cu.cuMemAllocFromPoolAsync(PAGE, make_pool(handle_types=card.POSIX_FD), 0))
    return [swap.fill(int(address), PAGE) for address in (card.map_handle(exported, PAGE), registered, managed, pooled)]


@pytest.mark.contract
def test_what_cannot_move_stays_charged_and_is_shown(job):
    blocks = job.call(take_what_cannot_move) + job.call(filled, 8 * MiB)
    before = job.call(gpu.used)
    suspension = job.suspend()
    assert suspension["hostBytes"] == 8 * MiB
    assert abs(suspension["residentBytes"] - (before - 8 * MiB)) <= PAGE
    job.resume()
    assert is_intact(job.agent, blocks)


@pytest.mark.contract
def test_a_process_that_starts_meanwhile_waits_and_one_that_ends_is_credited(tranche, job):
    blocks, killed, leaving = job.call(filled, 4 * MiB), job.join(), job.join()
    killed.call(filled, 8 * MiB), leaving.call(filled, 16 * MiB)
    assert job.suspend()["hostBytes"] == 28 * MiB
    newcomer = job.join()
    newcomer.send(filled, PAGE)
    eventually(lambda: tranche.status(job.name)["processes"] == 4)

    os.kill(killed.pid, 9)
    assert leaving.close() == 0

    eventually(lambda: tranche.status(job.name)["suspension"]["hostBytes"] == 4 * MiB)
    assert is_waiting(newcomer)
    job.resume()
    assert is_intact(newcomer, newcomer.receive())
    assert is_intact(job.agent, blocks)


def open_to_peer():
    owner = gpu.start(0)
    block = swap.fill(gpu.alloc(PAGE), PAGE)
    gpu.start(1)
    ok(cu.cuCtxEnablePeerAccess(owner, 0))
    return [block, swap.fill(gpu.alloc(4 * MiB), 4 * MiB)]


def test_both_gpus_move_and_peer_access_stays(make_tranche):
    job = Job(make_tranche("h100x2"), "--gpus", "2")
    blocks = job.call(open_to_peer)
    assert job.cycle() == 6 * MiB
    assert [job.call(access_of, block[0], device) for block in blocks for device in (0, 1)] == [3, 3, 0, 3]
    assert is_intact(job.agent, blocks)
