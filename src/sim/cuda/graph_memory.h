// The memory of graphs' allocation nodes. It is accounted for as a graph is launched, and kept until it is trimmed.
#pragma once

#include "sim/cuda/address_space.h"
#include "sim/cuda/engine.h"

namespace tranche::sim {

struct Graph;

// Its address is fixed when its node is made, and names memory from a launch until it is freed.
struct GraphAllocation : std::enable_shared_from_this<GraphAllocation> {
  GraphAllocation(int on_gpu, size_t size);
  ~GraphAllocation();

  bool is_live() const;
  void claim();
  void release();

  const int gpu;
  const size_t bytes;
  const AddressRange range;
};

std::shared_ptr<GraphAllocation> graph_allocation_at(CUdeviceptr address);
// Grows the reservations to what a launch of the graph would need.
void reserve_for(const Graph& graph);
// Does the accounting of one launch. With `auto_free`, what the previous launch left allocated is freed first.
void account_for_launch(const Graph& graph, bool auto_free);
// Trimming leaves the reservations alone until this has finished.
void keep_reserved_until(const OpPtr& launch);

}  // namespace tranche::sim
