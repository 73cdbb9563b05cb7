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

struct Graph {
  Footprint footprint{};
  bool has_run = false;  // so its memory may still be on the card
};

struct Graphs {
  std::mutex mutex;  // nothing else is taken while it is held
  std::map<CUgraphExec, Graph> by_exec;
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

// Holds room on each GPU from `gpu` on, around the call. Returns nothing if there is none.
//
// Where the whole footprint does not fit, a graph that has run may need none of it. No call says so, but an upload
// takes what a launch would, and unlike a launch it can be undone.
std::optional<CUresult> with_room(const Graph& graph, unsigned gpu, DriverCall upload, DriverCall call) {
  while (gpu < wire::kMaxGpus && graph.footprint[gpu] == 0) ++gpu;
  if (gpu == wire::kMaxGpus) return call();
  meter::measure_if_older(gpu, meter::kMaxAgeNs);
  account::Change change(gpu);
  if (!change.try_reserve(graph.footprint[gpu])) {
    const std::uint64_t before = pools::graph_bytes(gpu);
    const std::uint64_t least = wire::saturating_sub(graph.footprint[gpu], before);
    if (!graph.has_run || !change.try_reserve(least)) return std::nullopt;
    upload();
    if (!change.try_reserve(wire::saturating_sub(pools::graph_bytes(gpu), before + least))) {
      pools::refresh(gpu);
      return std::nullopt;
    }
  }
  const std::optional<CUresult> result = with_room(graph, gpu + 1, upload, call);
  pools::refresh(gpu);
  return result;
}

std::uint64_t pooled_bytes(unsigned gpu) {
  return account::held(gpu, account::Kind::kPooled) + account::held(gpu, account::Kind::kPooledManaged);
}

CUresult current_pool(CUstream stream, CUmemoryPool& pool) {
  contexts::Context context{};
  TRANCHE_TRY(contexts::of_stream(stream, context));
  return pools::current(context.device, pool);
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
    if (!account::over_limit(*gpu)) return CUDA_SUCCESS;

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
  graphs->by_exec[exec] = {footprint};
  allocating_graphs = graphs->by_exec.size();
}

void forget_graph(CUgraphExec exec) {
  const Lock lock(graphs->mutex);
  graphs->by_exec.erase(exec);
  allocating_graphs = graphs->by_exec.size();
}

CUresult run_graph(CUgraphExec exec, CUstream stream, DriverCall call) {
  std::unique_lock lock(graphs->mutex);
  const auto found = graphs->by_exec.find(exec);
  const Graph graph = found != graphs->by_exec.end() ? found->second : Graph{};
  lock.unlock();
  if (graph.footprint == Footprint{} || is_capturing(stream)) return call();

  const auto upload = [&] { return cuda.cuGraphUpload(exec, stream); };
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (const std::optional<CUresult> result = with_room(graph, 0, upload, call)) {
      lock.lock();
      const auto same = graphs->by_exec.find(exec);
      if (*result == CUDA_SUCCESS && same != graphs->by_exec.end()) same->second.has_run = true;
      return *result;
    }
    // Earlier graphs in this stream may hold the very memory that this one would reuse, and an upload is undone here.
    const RelaxedCapture relaxed;
    cuda.cuStreamSynchronize(stream);
    for (unsigned gpu = 0; gpu < wire::kMaxGpus; ++gpu) {
      if (graph.footprint[gpu] != 0) budget::reclaim(gpu);
    }
  }
  return budget::refuse();
}

}  // namespace tranche::guest::stream_ordered
