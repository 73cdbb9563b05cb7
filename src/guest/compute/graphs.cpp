#include "guest/compute/graphs.h"

#include <algorithm>
#include <map>
#include <memory>

#include "guest/compute/retarget.h"
#include "guest/compute/streams.h"
#include "guest/link/captures.h"
#include "guest/link/driver.h"
#include "guest/link/graph_nodes.h"

namespace tranche::guest::graphs {
namespace {

using retarget::Placement;

struct Variant {
  Placement placement;
  CUgraphExec exec;  // null if the graph cannot run there
  bool stale = false;
};

struct Disabled {
  CUgraphNode node;  // the program's
  CUgraphNode in_copy;
};

struct Twins {
  std::mutex mutex;  // guards the rest; taken before a domain's
  CUcontext root = nullptr;
  cuuint64_t flags = 0;
  CUgraph copy = nullptr;
  std::optional<Placement> pinned;
  bool escapes = false;
  std::vector<Variant> variants;
  std::vector<Disabled> disabled;
  CUgraphExec last_exec = nullptr;
  CUstream last_stream = nullptr;

  void drop_variants() {
    for (const Variant& variant : variants) {
      if (variant.exec != nullptr) cuda.cuGraphExecDestroy(variant.exec);
    }
    variants.clear();
  }

  // From here on only the program's own executable graph is right.
  void drop_copy() {
    drop_variants();
    if (copy != nullptr) cuda.cuGraphDestroy(copy);
    copy = nullptr;
  }

  void mark_stale() {
    for (Variant& variant : variants) variant.stale = true;
  }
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

void build(Twins& twins, Variant& variant) {
  const RelaxedCapture relaxed;
  retarget::Report report;
  const bool moved = retarget::move(twins.copy, variant.placement, report) == CUDA_SUCCESS;
  variant.stale = false;
  CUgraphExecUpdateResultInfo info{};
  if (variant.exec != nullptr) {
    if (moved && cuda.cuGraphExecUpdate_v2(variant.exec, twins.copy, &info) == CUDA_SUCCESS) return;
    cuda.cuGraphExecDestroy(variant.exec);
  }
  if (!moved || cuda.cuGraphInstantiateWithFlags(&variant.exec, twins.copy, twins.flags) != CUDA_SUCCESS) {
    variant.exec = nullptr;
    return;
  }
  for (const Disabled& node : twins.disabled) cuda.cuGraphNodeSetEnabled(variant.exec, node.in_copy, 0);
}

// Null if there is none to be had.
CUgraphExec variant_for(Twins& twins, const Placement& placement) {
  if (twins.copy == nullptr) return nullptr;
  auto variant = std::ranges::find(twins.variants, placement, &Variant::placement);
  if (variant == twins.variants.end()) variant = twins.variants.insert(variant, {placement, nullptr, true});
  if (variant->stale) build(twins, *variant);
  return variant->exec;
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
  if (twins.last_exec != nullptr && twins.last_exec != exec && twins.last_stream != stream && !captures::any_open()) {
    const ContextScope scope(twins.root);
    cuda.cuCtxSynchronize();
  }
  twins.last_exec = exec;
  twins.last_stream = stream;
}

bool contains(CUgraph graph, CUgraphNode node) {
  return for_each_node(graph, [&](CUgraphNode other, int) {
           return other == node ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
         }) == CUDA_ERROR_UNKNOWN;
}

}  // namespace

CUresult instantiate(CUgraphExec* exec, CUgraph graph, cuuint64_t flags, DriverCall call) {
  auto twins = std::make_unique<Twins>();
  contexts::Context context{};
  if (contexts::current(context) == CUDA_SUCCESS) twins->root = context.root;
  twins->flags = flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  const Placement placement = retarget::granted();

  // Device code launches a graph by the handle that the program was given.
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0 ||
      cuda.cuGraphClone(&twins->copy, graph) != CUDA_SUCCESS) {
    twins->copy = nullptr;
    if (placement != Placement{} && with_graph_moved(graph, placement, twins->escapes, call) == CUDA_SUCCESS) {
      twins->pinned = placement;
    }
  }
  if (const CUresult result = twins->pinned ? CUDA_SUCCESS : call(); result != CUDA_SUCCESS) {
    twins->drop_copy();
    return result;
  }
  if (placement != Placement{}) variant_for(*twins, placement);  // now, so that the first launch does not pay for it

  const Lock lock(table->mutex);
  table->by_exec[*exec] = std::move(twins);
  return CUDA_SUCCESS;
}

void forget(CUgraphExec exec) {
  std::unique_lock lock(table->mutex);
  const auto node = table->by_exec.extract(exec);
  lock.unlock();
  if (!node.empty()) node.mapped()->drop_copy();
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
  Twins* twins = find(exec);
  // A pinned graph needs no twin stream, and its allocations stay in the order of the program's own.
  if (twins == nullptr || twins->pinned) {
    const CUresult result = streams::at_home(stream, [&] { return call(exec, stream); });
    const bool escapes = twins != nullptr ? twins->escapes : retarget::granted() != Placement{};
    if (result == CUDA_SUCCESS && is_launch && escapes) fences::count_unfenced_launch();
    return result;
  }

  const Lock lock(twins->mutex);
  return streams::on_twin(stream, [&](CUstream target, bool on_twin) {
    CUgraphExec chosen = on_twin ? variant_for(*twins, retarget::granted()) : exec;
    if (chosen == nullptr) return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;  // as good as: it runs at home, counted
    if (is_launch) wait_for_other_variant(*twins, chosen, stream);
    return call(chosen, target);
  });
}

CUresult update(CUgraphExec exec, CUgraph graph, DriverCall call) {
  Twins* twins = find(exec);
  if (twins == nullptr) return call();
  const Lock lock(twins->mutex);
  if (twins->pinned) return with_graph_moved(graph, *twins->pinned, twins->escapes, call);
  TRANCHE_TRY(call());
  if (twins->copy == nullptr) return CUDA_SUCCESS;

  CUgraph copy = nullptr;
  if (cuda.cuGraphClone(&copy, graph) != CUDA_SUCCESS) copy = nullptr;
  cuda.cuGraphDestroy(twins->copy);
  twins->copy = copy;
  twins->mark_stale();
  // Disabled nodes stay so across an update. They can be found again only if it came from their own graph.
  const bool found = copy != nullptr && std::ranges::all_of(twins->disabled, [&](Disabled& node) {
                       return contains(graph, node.node) &&
                              cuda.cuGraphNodeFindInClone(&node.in_copy, node.node, copy) == CUDA_SUCCESS;
                     });
  if (!found) twins->drop_copy();
  return CUDA_SUCCESS;
}

CUresult enable(CUgraphExec exec, CUgraphNode node, unsigned enabled, DriverCall call) {
  TRANCHE_TRY(call());
  Twins* twins = find(exec);
  if (twins == nullptr) return CUDA_SUCCESS;
  const Lock lock(twins->mutex);
  CUgraphNode in_copy = nullptr;
  if (twins->copy == nullptr || cuda.cuGraphNodeFindInClone(&in_copy, node, twins->copy) != CUDA_SUCCESS) {
    twins->drop_copy();
    return CUDA_SUCCESS;
  }
  std::erase_if(twins->disabled, [&](const Disabled& other) { return other.node == node; });
  if (enabled == 0) twins->disabled.push_back({node, in_copy});
  // A variant knows only the nodes of the copy that it was first built from.
  const bool applied = std::ranges::all_of(twins->variants, [&](const Variant& variant) {
    return variant.exec == nullptr || cuda.cuGraphNodeSetEnabled(variant.exec, in_copy, enabled) == CUDA_SUCCESS;
  });
  if (!applied) twins->drop_variants();
  return CUDA_SUCCESS;
}

CUresult edit(CUgraphExec exec, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2* kernel, DriverCall call,
              FunctionRef<CUresult(CUgraphNode)> repeat) {
  Twins* twins = find(exec);
  if (twins == nullptr) return call();
  const Lock lock(twins->mutex);
  if (twins->pinned && kernel != nullptr) {
    CUDA_KERNEL_NODE_PARAMS_v2 moved = *kernel;
    TRANCHE_TRY(retarget::move(moved, *twins->pinned));
    return cuda.cuGraphExecKernelNodeSetParams_v2(exec, node, &moved);
  }

  TRANCHE_TRY(call());
  CUgraphNode in_copy = nullptr;
  if (twins->copy == nullptr || cuda.cuGraphNodeFindInClone(&in_copy, node, twins->copy) != CUDA_SUCCESS ||
      repeat(in_copy) != CUDA_SUCCESS) {
    twins->drop_copy();
  }
  twins->mark_stale();
  return CUDA_SUCCESS;
}

}  // namespace tranche::guest::graphs
