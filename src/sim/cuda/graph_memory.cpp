#include "sim/cuda/graph_memory.h"

#include "sim/cuda/entry.h"
#include "sim/cuda/graph.h"
#include "sim/cuda/pool.h"

namespace tranche::sim {
namespace {

struct Reservation {
  explicit Reservation(int gpu) : charge(gpu) {}

  Charge charge;
  size_t live_bytes = 0;
  size_t most_bytes = 0;
};

struct GraphMemory {
  std::map<int, Reservation> reservations;
  std::map<CUdeviceptr, GraphAllocation*> all;
  std::set<std::shared_ptr<GraphAllocation>> live;  // which outlive their graphs
  OpPtr launches;
};

GraphMemory& state() { return immortal<GraphMemory>(); }
Reservation& reservation(int gpu) { return state().reservations.try_emplace(gpu, gpu).first->second; }

}  // namespace

GraphAllocation::GraphAllocation(int on_gpu, size_t size) : gpu(on_gpu), bytes(size), range(size) {
  const auto memory = std::make_shared<Memory>(gpu, bytes, Memory::kItsPool);
  add_region({.kind = Region::kGraph, .base = range.base, .size = bytes, .memory = memory, .released = true});
  state().all[range.base] = this;
}

GraphAllocation::~GraphAllocation() {
  state().all.erase(range.base);
  remove_region(range.base);
}

bool GraphAllocation::is_live() const { return !region_at(range.base)->released; }

void GraphAllocation::claim() {
  if (!state().live.insert(shared_from_this()).second) return;
  reservation(gpu).live_bytes += range.size;
  region_at(range.base)->released = false;
}

void GraphAllocation::release() {
  if (!is_live()) return;
  reservation(gpu).live_bytes -= range.size;
  region_at(range.base)->released = true;
  state().live.erase(shared_from_this());
}

std::shared_ptr<GraphAllocation> graph_allocation_at(CUdeviceptr address) {
  require(state().all.contains(address));
  return state().all[address]->shared_from_this();
}

void reserve_for(const Graph& graph) {
  std::map<int, size_t> added;
  std::set<const GraphAllocation*> counted;
  for (const Node* node : graph.in_order()) {
    if (const auto* work = std::get_if<GraphFree>(&node->work);
        work != nullptr && counted.erase(work->allocation.get()) != 0) {
      added[work->allocation->gpu] -= work->allocation->range.size;
    }
    const auto* work = std::get_if<GraphAlloc>(&node->work);
    if (work == nullptr || work->allocation->is_live()) continue;
    const GraphAllocation& allocation = *work->allocation;
    counted.insert(&allocation);
    Reservation& reserved = reservation(allocation.gpu);
    const size_t needed =
        round_up(reserved.live_bytes + (added[allocation.gpu] += allocation.range.size), kPoolStepBytes);
    if (needed > reserved.charge.bytes()) reserved.charge.resize(needed);
    reserved.most_bytes = std::max(reserved.most_bytes, needed);
  }
}

void account_for_launch(const Graph& graph, bool auto_free) {
  for (const auto& node : graph.nodes) {
    const auto* work = std::get_if<GraphAlloc>(&node->work);
    require(work == nullptr || auto_free || !work->allocation->is_live());
  }
  reserve_for(graph);
  for (const Node* node : graph.in_order()) {
    if (const auto* work = std::get_if<GraphAlloc>(&node->work)) work->allocation->claim();
    if (const auto* work = std::get_if<GraphFree>(&node->work)) work->allocation->release();
  }
}

void keep_reserved_until(const OpPtr& launch) { state().launches = enqueue({}, {state().launches, launch}); }

SIM_CALL(cuDeviceGraphMemTrim, 11040, CUdevice device) {
  Reservation& reserved = reservation(gpu_of(device));
  if (finished(state().launches)) reserved.charge.resize(round_up(reserved.live_bytes, kPoolStepBytes));
}

// Memory stays mapped to the graph that used it, and so counts as used, for as long as it is reserved.
SIM_CALL(cuDeviceGetGraphMemAttribute, 11040, CUdevice device, int attribute, void* value) {
  const Reservation& reserved = reservation(gpu_of(device));
  const bool current =
      attribute == CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT || attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT;
  require(current || attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH || attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
  at(static_cast<cuuint64_t*>(value)) = current ? reserved.charge.bytes() : reserved.most_bytes;
}

}  // namespace tranche::sim
