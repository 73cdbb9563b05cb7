#include "guest/memory/stream_ordered.h"

#include <algorithm>
#include <array>
#include <map>

#include "guest/link/contexts.h"
#include "guest/link/devices.h"
#include "guest/link/driver.h"
#include "guest/link/graph_nodes.h"
#include "guest/memory/budget.h"
#include "guest/memory/meter.h"
#include "guest/memory/pools.h"
#include "wire/ledger.h"

namespace tranche::guest::stream_ordered {

constinit std::atomic<size_t> allocating_graphs{0};

namespace {

using Footprint = std::array<std::uint64_t, wire::kMaxGpus>;

struct Graphs {
  std::mutex mutex;  // nothing else is taken while it is held
  std::map<CUgraphExec, Footprint> footprints;
  // Launching the same graph into the same stream again reuses its memory, if the pools have not changed since.
  CUgraphExec last_exec = nullptr;
  CUstream last_stream = nullptr;
  Footprint pooled_after_last{};
};
constinit Lazy<Graphs> graphs;

// Allocations with disjoint lifetimes share addresses, so the union of the address ranges is the peak.
Footprint footprint_of(CUgraph graph) {
  std::map<CUdeviceptr, std::pair<CUdeviceptr, unsigned>> ranges;
  for_each_node(graph, [&](CUgraphNode node, int type) {
    CUDA_MEM_ALLOC_NODE_PARAMS params{};
    if (type != CU_GRAPH_NODE_TYPE_MEM_ALLOC || cuda.cuGraphMemAllocNodeGetParams(node, &params) != CUDA_SUCCESS ||
        params.poolProps.location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
      return CUDA_SUCCESS;
    }
    if (const std::optional<unsigned> gpu = devices::gpu_of(params.poolProps.location.id)) {
      pools::watch_graph_memory(*gpu, params.poolProps.location.id);
      auto& range = ranges[params.dptr];
      range = {std::max(range.first, params.dptr + params.bytesize), *gpu};
    }
    return CUDA_SUCCESS;
  });

  Footprint footprint{};
  CUdeviceptr covered = 0;
  for (const auto& [start, range] : ranges) {
    footprint[range.second] += wire::saturating_sub(range.first, std::max(start, covered));
    covered = std::max(covered, range.first);
  }
  for (std::uint64_t& bytes : footprint) bytes = round_up(bytes, pools::kStepBytes);
  return footprint;
}

Footprint refresh_pools(const Footprint& footprint) {
  Footprint pooled{};
  for (unsigned gpu = 0; gpu < wire::kMaxGpus; ++gpu) pooled[gpu] = footprint[gpu] != 0 ? pools::refresh(gpu) : 0;
  return pooled;
}

// Holds room on each GPU from `gpu` on, around the call. Returns nothing if there is none.
std::optional<CUresult> with_room(const Footprint& footprint, unsigned gpu, DriverCall call) {
  while (gpu < wire::kMaxGpus && footprint[gpu] == 0) ++gpu;
  if (gpu == wire::kMaxGpus) return call();
  meter::measure(gpu);
  account::Change change(gpu);
  if (!change.try_reserve(footprint[gpu])) return std::nullopt;
  const std::optional<CUresult> result = with_room(footprint, gpu + 1, call);
  pools::refresh(gpu);
  return result;
}

std::uint64_t pooled_bytes(unsigned gpu) {
  return account::held(gpu, account::Kind::kPooled) + account::held(gpu, account::Kind::kPooledManaged);
}

CUresult current_pool(CUstream stream, CUmemoryPool& pool) {
  contexts::Context context{};
  TRANCHE_TRY(contexts::of_stream(stream, context));
  TRANCHE_TRY(cuda.cuDeviceGetMemPool(&pool, context.device));
  pools::add(pool, {CU_MEM_LOCATION_TYPE_DEVICE, context.device}, CU_MEM_ALLOCATION_TYPE_PINNED);
  return CUDA_SUCCESS;
}

// Holds room for the worst case, that the pool reuses nothing, and failing that for what it must add. Returns nothing
// if there is none.
std::optional<CUresult> grow(unsigned gpu, CUmemoryPool pool, size_t bytes, DriverCall call) {
  account::Change change(gpu);
  if (!change.try_reserve(round_up(bytes, pools::kStepBytes)) &&
      !change.try_reserve(round_up(wire::saturating_sub(bytes, pools::spare_bytes(pool)), pools::kStepBytes))) {
    return std::nullopt;
  }
  const CUresult result = call();
  pools::refresh(gpu);
  return result;
}

}  // namespace

CUresult allocate(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream, DriverCall call) {
  if (address == nullptr || bytes == 0 || is_capturing(stream)) return call();
  if (pool == nullptr) TRANCHE_TRY(current_pool(stream, pool));
  const std::optional<unsigned> gpu = pools::gpu_of(pool);
  if (!gpu) return call();

  for (const bool reclaimed : {false, true}) {
    if (reclaimed) {
      // Frees that are still queued hold memory that a full card would wait for, too.
      const RelaxedCapture relaxed;
      cuda.cuStreamSynchronize(stream);
      budget::reclaim(*gpu);
    }
    const std::uint64_t before = pooled_bytes(*gpu);
    const std::optional<CUresult> result = grow(*gpu, pool, bytes, call);
    if (!result) continue;
    if (*result != CUDA_SUCCESS || pooled_bytes(*gpu) <= before) return *result;
    meter::measure(*gpu);
    if (!budget::over_limit(*gpu)) return CUDA_SUCCESS;

    // The pool could not use its spare memory for this request.
    const RelaxedCapture relaxed;
    cuda.cuMemFreeAsync(*address, stream);
    cuda.cuStreamSynchronize(stream);
    pools::trim(*gpu);
    *address = 0;
  }
  return budget::refuse();
}

void set_graph(CUgraphExec exec, CUgraph graph) {
  const Footprint footprint = footprint_of(graph);
  forget_graph(exec);
  if (footprint == Footprint{}) return;
  const Lock lock(graphs->mutex);
  graphs->footprints[exec] = footprint;
  allocating_graphs = graphs->footprints.size();
}

void forget_graph(CUgraphExec exec) {
  const Lock lock(graphs->mutex);
  graphs->footprints.erase(exec);
  if (graphs->last_exec == exec) graphs->last_exec = nullptr;
  allocating_graphs = graphs->footprints.size();
}

CUresult run_graph(CUgraphExec exec, CUstream stream, DriverCall call) {
  std::unique_lock lock(graphs->mutex);
  const auto found = graphs->footprints.find(exec);
  const Footprint footprint = found != graphs->footprints.end() ? found->second : Footprint{};
  const bool repeated = graphs->last_exec == exec && graphs->last_stream == stream;
  const Footprint pooled_after_last = graphs->pooled_after_last;
  lock.unlock();
  if (footprint == Footprint{} || is_capturing(stream)) return call();

  std::optional<CUresult> result =
      repeated && refresh_pools(footprint) == pooled_after_last ? call() : with_room(footprint, 0, call);
  if (!result) {
    // Earlier graphs in this stream may hold the very memory that this one would reuse.
    const RelaxedCapture relaxed;
    cuda.cuStreamSynchronize(stream);
    for (unsigned gpu = 0; gpu < wire::kMaxGpus; ++gpu) {
      if (footprint[gpu] != 0) budget::reclaim(gpu);
    }
    result = with_room(footprint, 0, call);
  }
  if (!result) return budget::refuse();

  const Footprint pooled = refresh_pools(footprint);
  lock.lock();
  graphs->last_exec = *result == CUDA_SUCCESS ? exec : nullptr;
  graphs->last_stream = stream;
  graphs->pooled_after_last = pooled;
  return *result;
}

}  // namespace tranche::guest::stream_ordered
