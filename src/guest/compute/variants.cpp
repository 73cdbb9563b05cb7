#include "guest/compute/variants.h"

#include <algorithm>

#include "guest/link/driver.h"
#include "guest/memory/budget.h"
#include "guest/memory/meter.h"

namespace tranche::guest {
namespace {

constexpr size_t kMostVariants = 8;  // each takes device memory
constexpr std::uint64_t kRestWithoutMemoryNs = kSecond;

bool memory_is_left() {
  for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) {
    meter::measure_if_older(gpu, meter::kMaxAgeNs);
    if (budget::far_over_limit(gpu)) return false;
  }
  return true;
}

void measure_growth() {
  for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) meter::measure_growth(gpu);
}

// A copy's size shows only afterwards. Far over its cap, the partition would be refused even a kernel's lookup.
CUresult instantiate_within_cap(CUgraphExec& exec, CUgraph graph, cuuint64_t flags) {
  CUgraphExec fresh = nullptr;
  TRANCHE_TRY(cuda.cuGraphInstantiateWithFlags(&fresh, graph, flags));
  measure_growth();
  if (memory_is_left()) {
    exec = fresh;
    return CUDA_SUCCESS;
  }
  cuda.cuGraphExecDestroy(fresh);
  measure_growth();
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUgraphNode find_in(CUgraph clone, CUgraphNode node) {
  CUgraphNode found = nullptr;
  return clone != nullptr && cuda.cuGraphNodeFindInClone(&found, node, clone) == CUDA_SUCCESS ? found : nullptr;
}

}  // namespace

CUresult NodeEdit::apply(CUgraphExec exec, CUgraphNode target, const retarget::Placement& placement) const {
  if (kernel == nullptr) return on_exec(exec, target);
  CUDA_KERNEL_NODE_PARAMS_v2 moved = *kernel;
  TRANCHE_TRY(retarget::move(moved, placement));
  return cuda.cuGraphExecKernelNodeSetParams_v2(exec, target, &moved);
}

Variants::~Variants() {
  lose_track();
  if (latest_ != nullptr) cuda.cuGraphDestroy(latest_);
  cuda.cuGraphDestroy(first_);
}

void Variants::discard(Variant& variant) {
  if (variant.exec != nullptr) cuda.cuGraphExecDestroy(variant.exec);
  variant.exec = nullptr;
}

void Variants::lose_track() {
  for (Variant& variant : variants_) discard(variant);
  variants_.clear();
  clones_are_current_ = false;
}

bool Variants::move_to(CUgraph graph, Variant& variant) {
  retarget::Report report;
  const CUresult result = retarget::move(graph, variant.placement, report);
  variant.escapes = report.escapes;
  return result == CUDA_SUCCESS;
}

bool Variants::catch_up(Variant& variant) {
  CUgraph source = latest_ != nullptr ? latest_ : first_;
  CUgraphExecUpdateResultInfo info{};
  return move_to(source, variant) && cuda.cuGraphExecUpdate_v2(variant.exec, source, &info) == CUDA_SUCCESS;
}

void Variants::refresh(Variant& variant) {
  if (!variant.stale) return;
  variant.stale = false;
  const RelaxedCapture relaxed;
  if (clones_are_current_ && variant.exec != nullptr && catch_up(variant)) return;
  discard(variant);
  variant.stale = monotonic_ns() < retry_at_ns_ || !memory_is_left();
  if (variant.stale || !clones_are_current_ || !move_to(first_, variant)) return;
  const CUresult result = instantiate_within_cap(variant.exec, first_, flags_);
  variant.stale = result == CUDA_ERROR_OUT_OF_MEMORY;
  if (variant.stale) retry_at_ns_ = monotonic_ns() + kRestWithoutMemoryNs;
  if (result != CUDA_SUCCESS) return;
  const bool whole = (latest_ == nullptr || catch_up(variant)) && std::ranges::all_of(disabled_, [&](CUgraphNode node) {
                       return cuda.cuGraphNodeSetEnabled(variant.exec, node, 0) == CUDA_SUCCESS;
                     });
  if (!whole) discard(variant);
}

CUgraphExec Variants::on(const retarget::Placement& placement) {
  auto variant = std::ranges::find(variants_, placement, &Variant::placement);
  if (variant == variants_.end()) variant = variants_.insert(variant, {placement, nullptr, true});
  std::rotate(variant, variant + 1, variants_.end());
  // The driver frees a graph that is still running when it has finished.
  if (variants_.size() > kMostVariants && clones_are_current_) {
    discard(variants_.front());
    variants_.erase(variants_.begin());
  }
  refresh(variants_.back());
  return variants_.back().exec;
}

CUgraphExec Variants::on_any_fence() {
  for (auto variant = variants_.rbegin(); variant != variants_.rend(); ++variant) {
    refresh(*variant);
    if (variant->exec != nullptr) return variant->exec;
  }
  return nullptr;
}

void Variants::update(CUgraph graph) {
  CUgraph clone = nullptr;
  if (cuda.cuGraphClone(&clone, graph) != CUDA_SUCCESS) return lose_track();
  if (latest_ != nullptr) cuda.cuGraphDestroy(latest_);
  latest_ = clone;
  clones_are_current_ = true;
  for (Variant& variant : variants_) variant.stale = true;
}

void Variants::edit(const NodeEdit& change) {
  CUgraphNode in_first = find_in(first_, change.node);
  if (in_first == nullptr) return lose_track();
  for (Variant& variant : variants_) {
    refresh(variant);
    variant.stale = variant.exec == nullptr || change.apply(variant.exec, in_first, variant.placement) != CUDA_SUCCESS;
  }
  // The driver does not say how it paired the nodes of two different graphs.
  CUgraphNode in_source = latest_ != nullptr ? find_in(latest_, change.node) : in_first;
  if (in_source == nullptr || change.on_graph(in_source) != CUDA_SUCCESS) clones_are_current_ = false;
}

void Variants::enable(CUgraphNode node, bool enabled) {
  CUgraphNode in_first = find_in(first_, node);
  if (in_first == nullptr) {
    disabled_.push_back(nullptr);  // no later variant can be built either
    return lose_track();
  }
  std::erase(disabled_, in_first);
  if (!enabled) disabled_.push_back(in_first);
  for (Variant& variant : variants_) {
    if (variant.exec == nullptr || cuda.cuGraphNodeSetEnabled(variant.exec, in_first, enabled ? 1 : 0) == CUDA_SUCCESS)
      continue;
    discard(variant);
    variant.stale = true;
  }
}

}  // namespace tranche::guest
