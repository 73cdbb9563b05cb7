// Handlers for executable graphs, which both allocate memory and run kernels.
#pragma once

#include <cstring>

#include "guest/compute/graphs.h"
#include "guest/hooks/call.h"
#include "guest/memory/code.h"
#include "guest/memory/stream_ordered.h"

namespace tranche::guest::hooks {

template <typename S>
CUresult graph_destroy(Call<S> call, CUgraphExec exec) {
  graphs::forget(exec);
  stream_ordered::forget_graph(exec);
  return code::unload(call.bound(exec));
}

inline cuuint64_t instantiate_flags(CUgraphNode*, char*, size_t) { return 0; }
inline cuuint64_t instantiate_flags(unsigned long long flags) { return flags; }
inline cuuint64_t instantiate_flags(CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  return params != nullptr ? params->flags : 0;
}

template <typename S, typename... Args>
CUresult graph_instantiate(Call<S> call, CUgraphExec* exec, CUgraph graph, Args... args) {
  const auto real = call.bound(exec, graph, args...);
  if (exec == nullptr || graph == nullptr) return real();
  const auto instantiate = [&] {
    TRANCHE_TRY(graphs::instantiate(exec, graph, instantiate_flags(args...), real));
    stream_ordered::set_graph(*exec, graph);
    return CUDA_SUCCESS;
  };
  return code::load(instantiate, [&] { graph_destroy(Call{cuda.cuGraphExecDestroy, false}, *exec); });
}

template <typename S>
CUresult run_graph(Call<S> call, CUgraphExec exec, CUstream given, bool is_launch) {
  const bool allocates = stream_ordered::allocating_graphs.load(std::memory_order_relaxed) != 0;
  const auto run = [&](CUgraphExec chosen, CUstream stream) {
    return allocates ? stream_ordered::run_graph(exec, stream, call.bound(chosen, stream)) : call(chosen, stream);
  };
  return graphs::run(exec, call.stream_in(given), is_launch, run);
}

template <typename S>
CUresult graph_launch(Call<S> call, CUgraphExec exec, CUstream stream) {
  return run_graph(call, exec, stream, true);
}

template <typename S>
CUresult graph_upload(Call<S> call, CUgraphExec exec, CUstream stream) {
  return run_graph(call, exec, stream, false);
}

template <typename S, typename... Args>
CUresult graph_update(Call<S> call, CUgraphExec exec, CUgraph graph, Args... args) {
  TRANCHE_TRY(graphs::update(exec, graph, call.bound(exec, graph, args...)));
  if (stream_ordered::allocating_graphs.load() != 0) stream_ordered::set_graph(exec, graph);
  return CUDA_SUCCESS;
}

template <typename S>
CUresult graph_enable(Call<S> call, CUgraphExec exec, CUgraphNode node, unsigned enabled) {
  return graphs::enable(exec, node, enabled, call.bound(exec, node, enabled));
}

// CUgraphNodeParams: a node's type, and from offset 16 the parameters for that type.
struct AnyNodeParams {
  int type;
  int reserved[3];
  union {
    long long room[30];  // first, so that zeroing the union zeroes all of it
    CUDA_KERNEL_NODE_PARAMS_v2 kernel;
    CUgraph child;
  };
};

// The calls that make an executable graph's edits to a node of a plain graph.
template <typename S>
CUresult repeat_edit(Call<S>, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  return cuda.cuGraphKernelNodeSetParams(node, params);
}

template <typename S>
CUresult repeat_edit(Call<S>, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2* params) {
  return cuda.cuGraphKernelNodeSetParams_v2(node, params);
}

template <typename S>
CUresult repeat_edit(Call<S> call, CUgraphNode node, const void* params, CUcontext context) {
  const ContextScope scope(context);
  return (call.is(cuda.cuGraphExecMemcpyNodeSetParams) ? cuda.cuGraphMemcpyNodeSetParams
                                                       : cuda.cuGraphMemsetNodeSetParams)(node, params);
}

template <typename S>
CUresult repeat_edit(Call<S> call, CUgraphNode node, const void* params) {
  if (call.is(cuda.cuGraphExecHostNodeSetParams)) return cuda.cuGraphHostNodeSetParams(node, params);
  if (call.is(cuda.cuGraphExecBatchMemOpNodeSetParams)) return cuda.cuGraphBatchMemOpNodeSetParams(node, params);
  if (call.is(cuda.cuGraphExecExternalSemaphoresWaitNodeSetParams)) {
    return cuda.cuGraphExternalSemaphoresWaitNodeSetParams(node, params);
  }
  return cuda.cuGraphExternalSemaphoresSignalNodeSetParams(node, params);
}

template <typename S>
CUresult repeat_edit(Call<S> call, CUgraphNode node, CUevent event) {
  return (call.is(cuda.cuGraphExecEventWaitNodeSetEvent) ? cuda.cuGraphEventWaitNodeSetEvent
                                                         : cuda.cuGraphEventRecordNodeSetEvent)(node, event);
}

template <typename S>
CUresult repeat_edit(Call<S>, CUgraphNode node, void* params) {
  return cuda.cuGraphNodeSetParams(node, params);
}

template <typename S>
CUresult repeat_edit(Call<S>, CUgraphNode node, CUgraph child) {
  AnyNodeParams params{};
  params.type = CU_GRAPH_NODE_TYPE_GRAPH;
  params.child = child;
  return cuda.cuGraphNodeSetParams(node, &params);
}

template <typename Params>
std::optional<CUDA_KERNEL_NODE_PARAMS_v2> kernel_in(Params params) {
  if (params == nullptr) return std::nullopt;
  if constexpr (std::is_same_v<Params, void*>) {
    const auto* any = static_cast<const AnyNodeParams*>(params);
    if (any->type == CU_GRAPH_NODE_TYPE_KERNEL) return any->kernel;
  } else if constexpr (requires { params->func; }) {
    CUDA_KERNEL_NODE_PARAMS_v2 kernel{};
    std::memcpy(&kernel, params, sizeof *params);  // the second version only adds fields
    return kernel;
  }
  return std::nullopt;
}

template <typename S, typename Params, typename... Rest>
CUresult graph_edit(Call<S> call, CUgraphExec exec, CUgraphNode node, Params params, Rest... rest) {
  const std::optional<CUDA_KERNEL_NODE_PARAMS_v2> kernel = kernel_in(params);
  const auto on_exec = [&](CUgraphExec other, CUgraphNode its_node) { return call(other, its_node, params, rest...); };
  const auto on_graph = [&](CUgraphNode its_node) { return repeat_edit(call, its_node, params, rest...); };
  return graphs::edit(exec, {node, kernel ? &*kernel : nullptr, on_exec, on_graph});
}

}  // namespace tranche::guest::hooks
