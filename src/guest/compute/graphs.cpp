#include "guest/compute/graphs.h"

#include <map>
#include <memory>
#include <utility>

#include "guest/compute/lanes.h"
#include "guest/compute/streams.h"
#include "guest/link/captures.h"
#include "guest/link/driver.h"

namespace tranche::guest::graphs {
namespace {

using retarget::Placement;

// A copy takes several times as long as the update itself. Until it is fenced, a program that keeps updating a graph
// is spared them, and its next update then makes one.
constexpr unsigned kUpdatesInARow = 16;
constexpr std::uint64_t kRowBreaksAfterNs = 200 * kMillisecond;

// At most one of `variants` and `pinned` is set.
struct Twins {
  ~Twins() {
    if (launched != nullptr) cuda.cuEventDestroy_v2(launched);
  }

  std::atomic<std::uint64_t> last_lane{0};  // its serial
  std::mutex mutex;                         // guards the rest; taken after a pacer's
  CUcontext root = nullptr;
  std::optional<Variants> variants;
  std::optional<Placement> pinned;
  bool escapes = true;  // without variants: whether some kernels run outside the fence
  CUgraphExec last_variant = nullptr;
  CUevent launched = nullptr;  // follows the latest launch since the partition was first fenced
  unsigned updates_in_a_row = 0;
  std::uint64_t updated_at_ns = 0;
};

struct Table {
  std::mutex mutex;  // nothing else is taken while it is held
  std::map<CUgraphExec, std::unique_ptr<Twins>> by_exec;
};
constinit Lazy<Table> table;

// Each thread remembers its last graph until any is forgotten, so that launching it again takes no lock.
constinit std::atomic<std::uint64_t> table_version{1};
struct Remembered {
  CUgraphExec exec;
  std::uint64_t version;
  Twins* twins;
};
constinit thread_local Remembered remembered{};

Twins* find(CUgraphExec exec) {
  const std::uint64_t version = table_version.load(std::memory_order_acquire);
  if (remembered.twins == nullptr || remembered.exec != exec || remembered.version != version) {
    const Lock lock(table->mutex);
    const auto found = table->by_exec.find(exec);
    remembered = {exec, version, found != table->by_exec.end() ? found->second.get() : nullptr};
  }
  return remembered.twins;
}

// Runs `call` with the program's graph moved to the fence, and puts the graph back.
CUresult with_graph_moved(CUgraph graph, const Placement& placement, bool& escapes, DriverCall call) {
  retarget::Report report;
  CUresult result = retarget::move(graph, placement, report);
  if (result == CUDA_SUCCESS) result = call();
  retarget::restore(report);
  escapes = report.escapes;
  return result;
}

using Run = FunctionRef<CUresult(CUgraphExec, CUstream)>;

// A wait for the primary context misses a graph in a green context's stream if nothing follows it there, and an event
// without timing is nothing. A timed one makes the graph count, also where the driver itself waits before it frees.
void mark_end(Twins& twins, CUstream stream) {
  if (twins.launched == nullptr) {
    const ContextScope scope(twins.root);
    cuda.cuEventCreate(&twins.launched, 0);
  }
  cuda.cuEventRecord(twins.launched, stream);
}

// The driver runs launches of one executable graph in turn, even from different streams. Two variants are two, so an
// event keeps them in turn. Until there is one, a launch from another stream has to be of the program's own graph.
CUresult launch_in_turn(Twins& twins, CUgraphExec own, CUgraphExec& variant, std::uint64_t lane, CUstream stream,
                        Run call) {
  if (captures::any_open() && captures::would_record(stream)) return call(own, stream);
  const RelaxedCapture relaxed;
  const std::uint64_t last_lane = twins.last_lane.exchange(lane);
  if (twins.launched == nullptr) {
    if (last_lane != 0 && last_lane != lane) variant = own;
  } else if (variant != twins.last_variant) {
    TRANCHE_TRY(cuda.cuStreamWaitEvent(stream, twins.launched, 0));
  }
  TRANCHE_TRY(call(variant, stream));
  twins.last_variant = variant;
  mark_end(twins, stream);
  return CUDA_SUCCESS;
}

CUresult run_variant(Twins& twins, CUgraphExec exec, std::uint64_t lane, CUstream stream, const fences::Fence* fence,
                     bool is_launch, Run call) {
  Placement placement{};
  if (partition::grant().gpu_count > 1) {
    TRANCHE_TRY(retarget::choose(&fences::granted, placement));
  } else if (fence != nullptr) {
    placement[0] = fence->mask;
  }
  const Lock lock(twins.mutex);
  CUgraphExec wanted = fence != nullptr ? twins.variants->on(placement) : exec;
  CUgraphExec chosen = wanted != nullptr ? wanted : twins.variants->on_any_fence();
  if (chosen == nullptr) chosen = exec;
  if (wanted == nullptr) fences::ask_for_turns(fences::kTurnsAfterALaunchNs);
  if (!is_launch) return call(chosen, stream);
  TRANCHE_TRY(launch_in_turn(twins, exec, chosen, lane, stream, call));
  if (fence != nullptr && (chosen != wanted || twins.variants->escapes())) fences::count_unfenced_launch();
  return CUDA_SUCCESS;
}

// For a graph without variants.
void count_if_astray(const Twins* twins) {
  const bool pinned = twins != nullptr && twins->pinned;
  if (retarget::is_within_grant(pinned && !twins->escapes ? *twins->pinned : Placement{})) return;
  fences::count_unfenced_launch();
  if (!pinned) fences::ask_for_turns(fences::kTurnsAfterALaunchNs);
}

}  // namespace

CUresult instantiate(CUgraphExec* exec, CUgraph graph, cuuint64_t flags, DriverCall call) {
  auto twins = std::make_unique<Twins>();
  contexts::Context context{};
  if (contexts::current(context) == CUDA_SUCCESS) twins->root = context.root;
  Placement placement{};
  const auto on_fence = [&](retarget::Source which) {
    return retarget::choose(which, placement) == CUDA_SUCCESS && placement != Placement{};
  };

  // Device code launches a graph by the handle that the program was given.
  CUgraph clone = nullptr;
  bool escapes = true;
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0 && cuda.cuGraphClone(&clone, graph) == CUDA_SUCCESS) {
    twins->variants.emplace(clone, flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD});
  } else if (on_fence(&fences::baseline) && with_graph_moved(graph, placement, escapes, call) == CUDA_SUCCESS) {
    twins->pinned = placement;
    twins->escapes = escapes;
  }
  if (!twins->pinned) TRANCHE_TRY(call());
  // Now, so that the first launch does not pay for it.
  if (twins->variants && on_fence(&fences::granted)) twins->variants->on(placement);

  const Lock lock(table->mutex);
  table->by_exec[*exec] = std::move(twins);
  ++table_version;
  return CUDA_SUCCESS;
}

void forget(CUgraphExec exec) {
  std::unique_lock lock(table->mutex);
  const auto node = table->by_exec.extract(exec);
  ++table_version;
  lock.unlock();
}

void forget_all_in(CUcontext root) {
  std::vector<CUgraphExec> execs;
  {
    const Lock lock(table->mutex);
    for (const auto& [exec, twins] : table->by_exec) {
      if (twins->root == root) execs.push_back(exec);
    }
  }
  for (CUgraphExec exec : execs) forget(exec);
}

CUresult run(CUgraphExec exec, CUstream stream, bool is_launch, Run call) {
  Twins* twins = find(exec);
  const bool movable = twins != nullptr && twins->variants;
  const Lane* found = lanes::find(stream);
  const std::uint64_t lane = found != nullptr ? found->serial.load(std::memory_order_relaxed) : 0;
  const auto key = [&] { return mix(reinterpret_cast<std::uintptr_t>(exec), is_launch ? 1 : 0); };
  const auto launch = [&](CUstream target, const fences::Fence* fence) {
    if (movable && gate::is_fenced()) return run_variant(*twins, exec, lane, target, fence, is_launch, call);
    TRANCHE_TRY(call(exec, target));
    if (!is_launch) return CUDA_SUCCESS;
    if (movable) {
      twins->last_lane.store(lane, std::memory_order_relaxed);
    } else if (gate::is_fenced()) {
      count_if_astray(twins);
    }
    return CUDA_SUCCESS;
  };
  // Without variants there is no use for a twin stream, and a graph's allocations stay in the order of the program's.
  return streams::launch(stream, key, launch, !movable);
}

CUresult update(CUgraphExec exec, CUgraph graph, DriverCall call) {
  Twins* twins = find(exec);
  if (twins == nullptr) return call();
  const Lock lock(twins->mutex);
  if (twins->pinned) return with_graph_moved(graph, *twins->pinned, twins->escapes, call);
  TRANCHE_TRY(call());
  if (!twins->variants) return CUDA_SUCCESS;
  const std::uint64_t before_ns = std::exchange(twins->updated_at_ns, monotonic_ns());
  twins->updates_in_a_row = twins->updated_at_ns - before_ns < kRowBreaksAfterNs ? twins->updates_in_a_row + 1 : 1;
  const bool spared = twins->updates_in_a_row > kUpdatesInARow && !gate::is_fenced();
  spared ? twins->variants->miss_update() : twins->variants->update(graph);
  return CUDA_SUCCESS;
}

CUresult enable(CUgraphExec exec, CUgraphNode node, unsigned enabled, DriverCall call) {
  TRANCHE_TRY(call());
  if (Twins* twins = find(exec)) {
    const Lock lock(twins->mutex);
    if (twins->variants) twins->variants->enable(node, enabled != 0);
  }
  return CUDA_SUCCESS;
}

CUresult edit(CUgraphExec exec, const NodeEdit& change) {
  Twins* twins = find(exec);
  if (twins == nullptr) return change.on_exec(exec, change.node);
  const Lock lock(twins->mutex);
  if (twins->pinned) return change.apply(exec, change.node, *twins->pinned);
  TRANCHE_TRY(change.on_exec(exec, change.node));
  if (twins->variants) twins->variants->edit(change);
  return CUDA_SUCCESS;
}

}  // namespace tranche::guest::graphs
