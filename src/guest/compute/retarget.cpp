#include "guest/compute/retarget.h"

#include "guest/link/driver.h"
#include "guest/link/graph_nodes.h"

namespace tranche::guest::retarget {
namespace {

// The driver ignores `ctx` while `func` is set, and takes a module's function in place of a library's kernel.
void aim(CUDA_KERNEL_NODE_PARAMS_v2& kernel, CUcontext context) {
  if (kernel.func != nullptr) kernel.kern = reinterpret_cast<CUkernel>(kernel.func);
  kernel.func = nullptr;
  kernel.ctx = context;
}

CUresult context_of(const CUDA_KERNEL_NODE_PARAMS_v2& kernel, contexts::Context& context) {
  return kernel.ctx != nullptr ? contexts::describe(kernel.ctx, context) : contexts::current(context);
}

// The blocks of a cooperative kernel wait for each other, and a fence is sure to hold only one on each SM at once.
bool outgrows_fence(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2& kernel, const Placement& placement) {
  CUlaunchAttributeValue value{};
  contexts::Context context{};
  if (cuda.cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value) != CUDA_SUCCESS ||
      value.cooperative == 0 || context_of(kernel, context) != CUDA_SUCCESS) {
    return false;
  }
  const fences::Fence* fence = fences::find(context.gpu, placement[context.gpu]);
  return fence != nullptr && std::uint64_t{kernel.gridDimX} * kernel.gridDimY * kernel.gridDimZ > fence->sms;
}

}  // namespace

CUresult choose(Source granted, Placement& placement) {
  placement = {};
  for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) {
    const wire::FenceMask mask = granted(gpu);
    const std::optional<contexts::Context> context =
        mask != wire::kWholeCard ? contexts::primary_on(gpu) : std::nullopt;
    fences::Choice choice;
    if (context) TRANCHE_TRY(fences::choose(*context, mask, choice));
    placement[gpu] = choice.mask();
  }
  return CUDA_SUCCESS;
}

bool is_within_grant(const Placement& placement) {
  for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) {
    if (!fences::is_within(placement[gpu], fences::granted(gpu)) && contexts::any_on(gpu)) return false;
  }
  return true;
}

CUresult move(CUDA_KERNEL_NODE_PARAMS_v2& kernel, const Placement& placement) {
  contexts::Context context{};
  TRANCHE_TRY(context_of(kernel, context));
  if (context.kind == contexts::Kind::kSeparate) return CUDA_ERROR_NOT_SUPPORTED;
  const fences::Fence* fence = fences::find(context.gpu, placement[context.gpu]);
  aim(kernel, fence != nullptr ? fence->context : context.root);
  return CUDA_SUCCESS;
}

CUresult move(CUgraph graph, const Placement& placement, Report& report) {
  return for_each_node(graph, [&](CUgraphNode node, int type) {
    if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) report.escapes = true;
    if (type != CU_GRAPH_NODE_TYPE_KERNEL) return CUDA_SUCCESS;
    CUDA_KERNEL_NODE_PARAMS_v2 kernel{};
    TRANCHE_TRY(cuda.cuGraphKernelNodeGetParams_v2(node, &kernel));
    CUcontext origin = kernel.ctx;
    const bool escapes = outgrows_fence(node, kernel, placement);
    report.escapes = report.escapes || escapes;
    TRANCHE_TRY(move(kernel, escapes ? Placement{} : placement));
    if (kernel.ctx == origin) return CUDA_SUCCESS;
    TRANCHE_TRY(cuda.cuGraphKernelNodeSetParams_v2(node, &kernel));
    report.moved.push_back({node, origin});
    return CUDA_SUCCESS;
  });
}

void restore(const Report& report) {
  for (const Origin& origin : report.moved) {
    CUDA_KERNEL_NODE_PARAMS_v2 kernel{};
    if (cuda.cuGraphKernelNodeGetParams_v2(origin.node, &kernel) != CUDA_SUCCESS) continue;
    aim(kernel, origin.context);
    cuda.cuGraphKernelNodeSetParams_v2(origin.node, &kernel);
  }
}

}  // namespace tranche::guest::retarget
