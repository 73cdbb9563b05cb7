#include "guest/compute/graphs.h"

#include <map>
#include <memory>

#include "guest/compute/streams.h"
#include "guest/link/captures.h"
#include "guest/link/driver.h"

namespace tranche::guest::graphs {
namespace {

using retarget::Placement;

// At most one of `variants` and `pinned` is set.
struct Twins {
  std::mutex mutex;  // guards the rest; taken before a domain's
  CUcontext root = nullptr;
  std::optional<Variants> variants;
  std::optional<Placement> pinned;
  bool escapes = true;  // without variants: whether some kernels run outside the fence
  CUgraphExec last_exec = nullptr;
  CUstream last_stream = nullptr;
};

struct Table {
  std::mutex mutex;  // nothing else is taken while it is held
  std::map<CUgraphExec, std::unique_ptr<Twins>> by_exec;
};
constinit Lazy<Table> table;

Twins* find(CUgraphExec exec) {
  const Lock lock(table->mutex);
  const auto found = table->by_exec.find(exec);
  return found != table->by_exec.end() ? found->second.get() : nullptr;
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

// The driver runs launches of one executable graph in turn, even from different streams. Two variants are two.
void wait_for_other_variant(Twins& twins, CUgraphExec exec, CUstream stream) {
  if (twins.last_exec != nullptr && twins.last_exec != exec && twins.last_stream != stream) {
    captures::synchronise_unless_open(twins.root);
  }
  twins.last_exec = exec;
  twins.last_stream = stream;
}

}  // namespace

CUresult instantiate(CUgraphExec* exec, CUgraph graph, cuuint64_t flags, DriverCall call) {
  auto twins = std::make_unique<Twins>();
  contexts::Context context{};
  if (contexts::current(context) == CUDA_SUCCESS) twins->root = context.root;
  const Placement placement = retarget::granted();
  const bool on_fence = placement != Placement{};

  // Device code launches a graph by the handle that the program was given.
  CUgraph clone = nullptr;
  bool escapes = true;
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) == 0 && cuda.cuGraphClone(&clone, graph) == CUDA_SUCCESS) {
    twins->variants.emplace(clone, flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD});
  } else if (on_fence && with_graph_moved(graph, placement, escapes, call) == CUDA_SUCCESS) {
    twins->pinned = placement;
    twins->escapes = escapes;
  }
  if (!twins->pinned) TRANCHE_TRY(call());
  if (twins->variants && on_fence) twins->variants->on(placement);  // now, so that the first launch does not pay for it

  const Lock lock(table->mutex);
  table->by_exec[*exec] = std::move(twins);
  return CUDA_SUCCESS;
}

void forget(CUgraphExec exec) {
  std::unique_lock lock(table->mutex);
  const auto node = table->by_exec.extract(exec);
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

CUresult run(CUgraphExec exec, CUstream stream, bool is_launch, FunctionRef<CUresult(CUgraphExec, CUstream)> call) {
  const Placement placement = retarget::granted();
  const auto count_if = [&](bool off_fence, CUresult result) {
    if (off_fence && is_launch && result == CUDA_SUCCESS && placement != Placement{}) fences::count_unfenced_launch();
    return result;
  };

  // Without variants there is no use for a twin stream, and a graph's allocations stay in the order of the program's.
  Twins* twins = find(exec);
  if (twins == nullptr || !twins->variants) {
    return count_if(twins == nullptr || twins->escapes || twins->pinned != placement,
                    streams::at_home(stream, [&] { return call(exec, stream); }));
  }

  const Lock lock(twins->mutex);
  return streams::on_twin(stream, [&](CUstream target, bool on_twin) {
    CUgraphExec chosen = on_twin ? twins->variants->on(placement) : exec;
    const bool off_fence = chosen == nullptr;
    if (chosen == nullptr) chosen = twins->variants->on_any_fence();
    if (chosen == nullptr) chosen = exec;
    if (is_launch) wait_for_other_variant(*twins, chosen, stream);
    return count_if(off_fence, call(chosen, target));
  });
}

CUresult update(CUgraphExec exec, CUgraph graph, DriverCall call) {
  Twins* twins = find(exec);
  if (twins == nullptr) return call();
  const Lock lock(twins->mutex);
  if (twins->pinned) return with_graph_moved(graph, *twins->pinned, twins->escapes, call);
  TRANCHE_TRY(call());
  if (twins->variants) twins->variants->update(graph);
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
