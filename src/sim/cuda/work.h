// The kinds of work that a stream runs and a graph's node holds.
#pragma once

#include <variant>

#include "sim/cuda/context.h"

namespace tranche::sim {

struct Event;
struct Function;
struct Graph;
struct GraphAllocation;

using Dimensions = std::array<unsigned, 3>;

struct Launch {
  std::shared_ptr<Function> function;
  std::shared_ptr<Context> context;  // whose SMs it runs on, whichever stream launches it
  Dimensions grid, block;
  unsigned shared_bytes;
  std::vector<std::byte> arguments;
  bool cooperative = false;
};

struct Copy {
  struct Side {
    CUdeviceptr address;
    size_t pitch = 0, slice_pitch = 0;
  };
  Side to, from;
  size_t width, height = 1, depth = 1;
  std::shared_ptr<std::vector<std::byte>> staged;  // what `from` points into, if the driver took a copy
};

struct Fill {
  CUDA_MEMSET_NODE_PARAMS params;
};

struct HostCall {
  std::function<void()> run;
};

struct ChildGraph {
  std::shared_ptr<Graph> graph;
};

struct Empty {};

struct EventWait {
  std::shared_ptr<Event> event;
};

struct EventRecord {
  std::shared_ptr<Event> event;
};

struct GraphAlloc {
  std::shared_ptr<GraphAllocation> allocation;
};

struct GraphFree {
  std::shared_ptr<GraphAllocation> allocation;
};

struct MemOps {
  struct Step {
    bool waits;
    CUdeviceptr address;
    size_t width;
    std::uint64_t value;
    unsigned comparison;
  };
  std::vector<Step> steps;
};

using Work = std::variant<Launch, Copy, Fill, HostCall, ChildGraph, Empty, EventWait, EventRecord, GraphAlloc,
                          GraphFree, MemOps>;

// These check what a program passed, and turn it into work.
Launch launch_from(const CUDA_KERNEL_NODE_PARAMS_v2& params, Context& context);
Copy copy_from(const CUDA_MEMCPY3D& params);
void check(const Copy& copy, Context& context, bool in_graph);
void check(const Fill& fill, Context& context, bool in_graph);
MemOps mem_ops_from(std::span<const CUstreamBatchMemOpParams> params, Context& context, bool in_graph);

// These queue work for a stream of `context`, and return the operation that ends it.
OpPtr schedule(const Launch& launch, Context& context, const Ops& after);
OpPtr schedule(const Copy& copy, Context& context, const Ops& after);
OpPtr schedule(const Fill& fill, Context& context, const Ops& after);
OpPtr schedule(const ChildGraph& child, Context& context, const Ops& after);
OpPtr schedule(const MemOps& ops, Context& context, const Ops& after);
OpPtr schedule_work(const Work& work, Context& context, const Ops& after);

// Queues a task that touches memory. A bad address faults the context, after which its tasks do nothing.
OpPtr enqueue_on(Context& context, Task task, const Ops& after);
Nanos time_to_move(size_t bytes);
// Fails with CUDA_ERROR_INVALID_VALUE, and does not crash, if the program passed a bad pointer.
void copy_unchecked_memory(std::byte* to, const std::byte* from, size_t size);

}  // namespace tranche::sim
