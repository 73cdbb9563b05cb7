"""Every allocation route stops at the cap, as seen from outside."""

import os

import pytest
from cuda.bindings import driver as cu

from support import gpu, routes
from support.gpu import OUT_OF_MEMORY, GiB, MiB, ok

pytestmark = pytest.mark.contract

CAP = 2 * GiB
PIECE = 64 * MiB
TWICE_THE_CAP = 2 * CAP // PIECE
ALLOWANCE = 64 * MiB


@pytest.fixture
def watch(tranche, on_real_gpu, record_property):
    """Starts agents' contexts, and returns a function that reads from outside what they then hold.

    The card's own figure also counts managed memory, which NVML attributes to no process. It means nothing while
    parallel tests share a real card, and then the processes' figures stand in.
    """
    outsider = tranche.outsider()
    card_is_shared = on_real_gpu and "PYTEST_XDIST_WORKER" in os.environ

    def start(*agents):
        assert [agent.call(gpu.init) for agent in agents] == [0] * len(agents)  # starts the MPS server
        before = outsider.call(gpu.nvml_used)
        for agent in agents:
            agent.call(gpu.start)

        def held():
            by_pid = dict(outsider.call(gpu.nvml_processes))
            size = (
                sum(by_pid[agent.pid] for agent in agents) if card_is_shared else outsider.call(gpu.nvml_used) - before
            )
            record_property("MiB", size // MiB)
            return size

        return held

    return start


@pytest.mark.parametrize("route", routes.ROUTES)
def test_route_stops_at_the_cap_and_gives_its_memory_back(tranche, watch, route):
    agent = tranche.agent("--memory", "2Gi")
    held = watch(agent)
    room = agent.call(gpu.memory)["free"]

    pieces = agent.call(routes.fill, [route], PIECE, TWICE_THE_CAP)

    assert room - 3 * PIECE <= pieces * PIECE <= room
    assert held() <= CAP + ALLOWANCE
    agent.call(routes.release_all)
    assert agent.call(gpu.try_alloc, room - 2 * PIECE) == 0


@pytest.mark.parametrize("processes", [1, 3])
def test_mixed_routes_share_one_cap(tranche, watch, processes):
    name = f"mixed-{processes}"
    agents = [tranche.agent("--memory", "2Gi", "--name", name), *(tranche.agent_in(name) for _ in range(processes - 1))]
    held = watch(*agents)
    room = agents[0].call(gpu.memory)["free"]

    for agent in agents:
        agent.send(routes.fill, list(routes.ROUTES), PIECE, TWICE_THE_CAP)
    pieces = sum(agent.receive() for agent in agents)

    assert room - (2 + processes) * PIECE <= pieces * PIECE <= room
    assert held() <= CAP + ALLOWANCE
    assert tranche.status(name)["refusals"] >= processes * len(routes.ROUTES)


def test_without_tranche_the_same_routes_go_far_past_the_cap(tranche, watch):
    agent = tranche.outsider()
    held = watch(agent)
    assert agent.call(routes.fill, list(routes.ROUTES), PIECE, TWICE_THE_CAP) == TWICE_THE_CAP
    assert held() > 3 * CAP // 2


def test_context_that_does_not_fit_is_refused(tranche):
    first = tranche.agent("--memory", "900Mi", "--name", "contexts")
    second = tranche.agent_in("contexts")
    first.call(gpu.start)
    assert second.call(gpu.try_start) == OUT_OF_MEMORY


def raise_stack(size):
    code = cu.cuCtxSetLimit(cu.CUlimit.CU_LIMIT_STACK_SIZE, size)[0]
    return int(code), ok(cu.cuCtxGetLimit(cu.CUlimit.CU_LIMIT_STACK_SIZE))


def test_thread_stacks_are_charged(tranche):
    agent = tranche.agent("--memory", "2Gi")
    agent.call(gpu.start)
    before = agent.call(gpu.used)
    assert agent.call(raise_stack, 2048) == [0, 2048]
    assert agent.call(gpu.used) > before + 32 * MiB
    assert agent.call(raise_stack, 65536) == [OUT_OF_MEMORY, 2048]


def hoard_in_pool(size):
    pool = ok(cu.cuDeviceGetDefaultMemPool(0))
    ok(cu.cuMemPoolSetAttribute(pool, cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, cu.cuuint64_t(2**63)))
    routes.stream_ordered(size)()


def test_spare_pool_memory_is_charged_until_another_route_needs_it(tranche):
    agent = tranche.agent("--memory", "2Gi")
    agent.call(gpu.start)
    agent.call(hoard_in_pool, GiB)
    assert agent.call(gpu.used) > GiB
    agent.call(hoard_in_pool, GiB)
    assert agent.call(gpu.try_alloc, GiB) == 0


def allocating_graph(size, frees=True, flags=0):
    stream = gpu.new_stream()

    def record():
        address = ok(cu.cuMemAllocAsync(size, stream))
        if frees:
            ok(cu.cuMemFreeAsync(address, stream))

    return ok(cu.cuGraphInstantiate(gpu.capture(stream, record), flags))


def play(steps):
    """Returns the result of each step, and whether the process then holds no more than the cap."""
    stream = gpu.new_stream()
    graphs = {
        "scratch": allocating_graph(GiB),
        "other scratch": allocating_graph(GiB),
        "small": allocating_graph(MiB),
        "keeps": allocating_graph(GiB, frees=False, flags=1),  # frees its last launch's memory at the next
    }
    codes = [
        int((cu.cuMemAllocAsync(GiB, stream) if step == "allocate" else cu.cuGraphLaunch(graphs[step], stream))[0])
        for step in steps
    ]
    ok(cu.cuStreamSynchronize(stream))
    return codes, gpu.nvml_processes()[0][1] <= CAP


@pytest.mark.parametrize(
    ("steps", "codes"),
    [
        (["scratch", "scratch", "other scratch", "other scratch", "scratch", "other scratch"], [0] * 6),
        (["keeps", "small", "keeps", "small", "keeps"], [0] * 5),
        (["scratch", "allocate", "scratch"], [0, 0, OUT_OF_MEMORY]),
        (["scratch", "keeps", "scratch"], [0, 0, OUT_OF_MEMORY]),
    ],
)
def test_graph_is_refused_only_when_it_would_pass_the_cap(tranche, steps, codes):
    agent = tranche.agent("--memory", "2Gi")
    agent.call(gpu.start)
    assert agent.call(play, steps) == [codes, True]


def start_in_forked_child(parent_holds, child_asks):
    go_read, go_write = os.pipe()
    child = os.fork()
    if child == 0:
        os.read(go_read, 1)
        os._exit(gpu.try_start() or gpu.try_alloc(child_asks))
    gpu.start()
    gpu.alloc(parent_holds)
    os.write(go_write, b"x")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def allocate_after_fork(size):
    child = os.fork()
    if child == 0:
        os._exit(gpu.try_alloc(size))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_forked_children_cannot_pass_the_cap(tranche):
    agent = tranche.agent("--memory", "2Gi")
    assert agent.call(start_in_forked_child, 768 * MiB, GiB) == OUT_OF_MEMORY
    before = agent.call(gpu.used)
    assert agent.call(allocate_after_fork, 64 * MiB) == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED
    assert agent.call(gpu.used) == before


def test_driver_allocator_can_be_asked_for_and_is_still_capped(tranche):
    agent = tranche.agent("--memory", "2Gi", env={"TRANCHE_DRIVER_ALLOCATOR": "1"})
    agent.call(gpu.start)
    room = agent.call(gpu.memory)["free"]
    assert agent.call(routes.fill, ["plain"], PIECE, TWICE_THE_CAP) == room // PIECE
    agent.call(routes.release_all)
    assert agent.call(gpu.memory)["free"] == room
