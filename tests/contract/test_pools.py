"""Stream-ordered memory: pools, and the allocations of graphs."""

import pytest
from cuda.bindings import driver as cu

from contract.card import MIB, error, ok, on_device, order

pytestmark = pytest.mark.contract


def make_pool():
    properties = cu.CUmemPoolProps()
    properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    on_device(properties.location)
    return ok(cu.cuMemPoolCreate(properties))


def reserved(pool):
    return int(ok(cu.cuMemPoolGetAttribute(pool, cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)))


def graph_memory(name):
    return int(
        ok(
            cu.cuDeviceGetGraphMemAttribute(
                0, getattr(cu.CUgraphMem_attribute, f"CU_GRAPH_MEM_ATTR_{name}_MEM_CURRENT")
            )
        )
    )


def allocating_graph(size):
    graph = ok(cu.cuGraphCreate(0))
    params = cu.CUDA_MEM_ALLOC_NODE_PARAMS()
    params.bytesize = size
    params.poolProps.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    on_device(params.poolProps.location)
    ok(cu.cuGraphAddMemAllocNode(graph, None, 0, params))
    return graph, int(params.dptr)


def test_a_pool_grows_in_steps_and_shrinks_at_a_synchronisation(card):
    pool, stream = make_pool(), card.stream()
    before = card.held()
    small = ok(cu.cuMemAllocFromPoolAsync(MIB, pool, stream))
    assert reserved(pool) == 32 * MIB
    large = ok(cu.cuMemAllocFromPoolAsync(70 * MIB, pool, stream))
    assert reserved(pool) == 96 * MIB
    assert card.held() - before == pytest.approx(96 * MIB, abs=2 * MIB)
    for address in (small, large):
        ok(cu.cuMemFreeAsync(address, stream))
    assert reserved(pool) == 96 * MIB
    ok(cu.cuStreamSynchronize(stream))
    assert reserved(pool) == 0
    ok(cu.cuMemPoolDestroy(pool))


def test_a_pool_keeps_its_release_threshold_until_it_is_trimmed(card):
    pool, stream = make_pool(), card.stream()
    threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    ok(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(2**64 - 1)))
    ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocFromPoolAsync(64 * MIB, pool, stream)), stream))
    ok(cu.cuStreamSynchronize(stream))
    assert reserved(pool) == 64 * MIB
    ok(cu.cuMemPoolTrimTo(pool, 0))
    assert reserved(pool) == 0
    ok(cu.cuMemPoolDestroy(pool))


def test_either_free_takes_either_kind_of_pointer(card):
    stream = card.stream()
    ok(cu.cuMemFreeAsync(ok(cu.cuMemAlloc(64 * MIB)), stream))
    pooled = ok(cu.cuMemAllocAsync(MIB, stream))
    ok(cu.cuStreamSynchronize(stream))
    ok(cu.cuMemFree(pooled))
    ok(cu.cuCtxSynchronize())


def test_graph_memory_is_reserved_at_launch_and_kept_until_it_is_trimmed(card):
    stream = card.stream()
    graph, address = allocating_graph(70 * MIB)
    instance = ok(cu.cuGraphInstantiate(graph, 0))
    assert graph_memory("RESERVED") == 0
    before = card.held()
    ok(cu.cuGraphLaunch(instance, stream))
    ok(cu.cuStreamSynchronize(stream))
    assert graph_memory("RESERVED") == 96 * MIB
    assert card.held() - before == pytest.approx(96 * MIB, abs=4 * MIB)
    assert error(cu.cuGraphLaunch(instance, stream)) == "INVALID_VALUE", "the first launch's memory is not yet freed"

    ok(cu.cuMemFree(address))
    ok(cu.cuCtxSynchronize())
    assert graph_memory("RESERVED") == graph_memory("USED") == 96 * MIB
    ok(cu.cuDeviceGraphMemTrim(0))
    assert graph_memory("RESERVED") == graph_memory("USED") == 0


def test_a_graph_that_allocates_cannot_be_cloned(card):
    assert error(cu.cuGraphClone(allocating_graph(MIB)[0])) == "NOT_SUPPORTED"


def test_a_captured_allocation_serves_each_launch(card):
    stream, cell = card.stream(), card.zeroed()

    def record():
        scratch = ok(cu.cuMemAllocAsync(MIB, stream))
        ok(cu.cuMemcpyDtoDAsync(scratch, cell, 8, stream))
        card.step(stream, scratch, 5)
        ok(cu.cuMemcpyDtoDAsync(cell, scratch, 8, stream))
        ok(cu.cuMemFreeAsync(scratch, stream))

    instance = ok(cu.cuGraphInstantiate(card.capture(stream, record), 0))
    for _ in range(3):
        ok(cu.cuGraphLaunch(instance, stream))
    assert card.value(cell) == order(5, 5, 5)
    assert graph_memory("RESERVED") == 32 * MIB
    ok(cu.cuDeviceGraphMemTrim(0))
