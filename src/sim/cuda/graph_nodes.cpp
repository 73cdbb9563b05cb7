// Adding nodes to a graph, and reading and changing their parameters.
#include "sim/cuda/entry.h"
#include "sim/cuda/event.h"
#include "sim/cuda/graph.h"
#include "sim/cuda/graph_memory.h"
#include "sim/cuda/module.h"

namespace tranche::sim {
namespace {

// `ctx` is ignored while `func` is a CUfunction, which takes the node to the context that the caller uses it in.
Context& context_for(const CUDA_KERNEL_NODE_PARAMS_v2& params) {
  const Function* function = Function::find(params.func);
  if (function == nullptr) return context_or_current(params.ctx);
  Context& context = current_context();
  return &context.root() == function->context.get() ? context : *function->context;
}

template <typename T>
const T& as(const void* params) {
  return at(static_cast<const T*>(params));
}

template <typename T>
T checked(T work) {
  check(work, current_context(), true);
  return work;
}

void add(CUgraphNode* result, CUgraph handle, const CUgraphNode* after, size_t count, int type, const void* params) {
  Graph& graph = Graph::from(handle);
  require(result != nullptr);
  *result = graph.add(work_from(type, params), graph.own_nodes(after, count)).handle();
}

void add_allocation(CUgraphNode* result, CUgraph graph, const CUgraphNode* after, size_t count, void* params) {
  add(result, graph, after, count, CU_GRAPH_NODE_TYPE_MEM_ALLOC, params);
  static_cast<CUDA_MEM_ALLOC_NODE_PARAMS*>(params)->dptr =
      std::get<GraphAlloc>(Node::from(*result).work).allocation->range.base;
}

void add_generic(CUgraphNode* result, CUgraph graph, const CUgraphNode* after, size_t count, void* params) {
  CUgraphNodeParams& generic = at(static_cast<CUgraphNodeParams*>(params));
  if (generic.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
    return add_allocation(result, graph, after, count, generic.reserved1);
  add(result, graph, after, count, generic.type, params_in(generic));
}

void set(CUgraphNode handle, int type, const void* params) {
  Node& node = Node::from(handle);
  require(node.type() == type && type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && type != CU_GRAPH_NODE_TYPE_MEM_FREE);
  const bool cooperative = type == CU_GRAPH_NODE_TYPE_KERNEL && std::get<Launch>(node.work).cooperative;
  node.work = work_from(type, params);
  if (cooperative) std::get<Launch>(node.work).cooperative = true;
}

template <typename Kind>
Kind& work_of(CUgraphNode node) {
  return at(std::get_if<Kind>(&Node::from(node).work));
}

template <typename Params>
void describe_kernel(CUgraphNode handle, Params* params) {
  auto& launch = work_of<Launch>(handle);
  std::vector<void*>& pointers = Node::from(handle).argument_pointers;
  pointers.clear();
  for (const auto& parameter : launch.function->kernel->signature.parameters)
    pointers.push_back(&launch.arguments[parameter.offset]);
  at(params) = {launch.function->handle(), launch.grid[0],  launch.grid[1],      launch.grid[2], launch.block[0],
                launch.block[1],           launch.block[2], launch.shared_bytes, pointers.data()};
}

}  // namespace

Work work_from(int type, const void* params) {
  switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: {
      const auto& kernel = as<CUDA_KERNEL_NODE_PARAMS_v2>(params);
      return launch_from(kernel, context_for(kernel));
    }
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return checked(copy_from(as<CUDA_MEMCPY3D>(params)));
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return checked(Fill{as<CUDA_MEMSET_NODE_PARAMS>(params)});
    case CU_GRAPH_NODE_TYPE_HOST:
      require(as<CUDA_HOST_NODE_PARAMS>(params).fn != nullptr);
      return HostCall{[host = as<CUDA_HOST_NODE_PARAMS>(params)] { host.fn(host.userData); }};
    case CU_GRAPH_NODE_TYPE_GRAPH:
      require(!Graph::from(as<CUgraph>(params)).has_memory_nodes(), CUDA_ERROR_NOT_SUPPORTED);
      return ChildGraph{Graph::from(as<CUgraph>(params)).clone()};
    case CU_GRAPH_NODE_TYPE_EMPTY:
      return Empty{};
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      return EventWait{Event::from(as<CUevent>(params)).shared_from_this()};
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return EventRecord{Event::from(as<CUevent>(params)).shared_from_this()};
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: {
      const auto& wanted = as<CUDA_MEM_ALLOC_NODE_PARAMS>(params);
      require(wanted.bytesize > 0 && wanted.poolProps.allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
      require(wanted.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE);
      return GraphAlloc{std::make_shared<GraphAllocation>(gpu_of(wanted.poolProps.location), wanted.bytesize)};
    }
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return GraphFree{graph_allocation_at(as<CUdeviceptr>(params))};
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: {
      const auto& batch = as<CUDA_BATCH_MEM_OP_NODE_PARAMS>(params);
      return mem_ops_from({&at(batch.paramArray), batch.count}, context_or_current(batch.ctx), true);
    }
    default:
      throw Failure{CUDA_ERROR_NOT_SUPPORTED};
  }
}

const void* params_in(const CUgraphNodeParams& generic) {
  if (generic.type != CU_GRAPH_NODE_TYPE_MEMCPY) return generic.reserved1;
  return &as<CUDA_MEMCPY_NODE_PARAMS>(generic.reserved1).copyParams;
}

CUDA_KERNEL_NODE_PARAMS_v2 widen(const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  const CUDA_KERNEL_NODE_PARAMS_v1& p = at(params);
  return {p.func,      p.gridDimX,  p.gridDimY,       p.gridDimZ,     p.blockDimX,
          p.blockDimY, p.blockDimZ, p.sharedMemBytes, p.kernelParams, p.extra};
}

// The parameters that every cuGraphAdd*Node begins with.
#define PLACE CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count

SIM_CALL(cuGraphAddKernelNode, 10000, PLACE, const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  const CUDA_KERNEL_NODE_PARAMS_v2 wide = widen(params);
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_KERNEL, &wide);
}

SIM_CALL(cuGraphAddKernelNode_v2, 12000, PLACE, const CUDA_KERNEL_NODE_PARAMS_v2* params) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_KERNEL, params);
}

SIM_CALL(cuGraphAddMemcpyNode, 10000, PLACE, const void* params, CUcontext) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_MEMCPY, params);
}

SIM_CALL(cuGraphAddMemsetNode, 10000, PLACE, const void* params, CUcontext) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_MEMSET, params);
}

SIM_CALL(cuGraphAddHostNode, 10000, PLACE, const void* params) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_HOST, params);
}

SIM_CALL(cuGraphAddChildGraphNode, 10000, PLACE, CUgraph child) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_GRAPH, &child);
}

SIM_CALL(cuGraphAddEmptyNode, 10000, PLACE) { add(node, graph, after, count, CU_GRAPH_NODE_TYPE_EMPTY, nullptr); }

SIM_CALL(cuGraphAddEventWaitNode, 11010, PLACE, CUevent event) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_WAIT_EVENT, &event);
}

SIM_CALL(cuGraphAddEventRecordNode, 11010, PLACE, CUevent event) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_EVENT_RECORD, &event);
}

SIM_CALL(cuGraphAddMemAllocNode, 11040, PLACE, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  add_allocation(node, graph, after, count, params);
}

SIM_CALL(cuGraphAddMemFreeNode, 11040, PLACE, CUdeviceptr address) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_MEM_FREE, &address);
}

SIM_CALL(cuGraphAddBatchMemOpNode, 11070, PLACE, const void* params) {
  add(node, graph, after, count, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, params);
}

SIM_CALL(cuGraphAddNode, 12020, PLACE, void* params) { add_generic(node, graph, after, count, params); }

SIM_CALL(cuGraphAddNode_v2, 12030, CUgraphNode* node, CUgraph graph, const CUgraphNode* after, const void*,
         size_t count, void* params) {
  add_generic(node, graph, after, count, params);
}

SIM_CALL(cuGraphKernelNodeSetParams, 10000, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  const CUDA_KERNEL_NODE_PARAMS_v2 wide = widen(params);
  set(node, CU_GRAPH_NODE_TYPE_KERNEL, &wide);
}

SIM_CALL(cuGraphKernelNodeSetParams_v2, 12000, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2* params) {
  set(node, CU_GRAPH_NODE_TYPE_KERNEL, params);
}

SIM_CALL(cuGraphMemcpyNodeSetParams, 10000, CUgraphNode node, const void* params) {
  set(node, CU_GRAPH_NODE_TYPE_MEMCPY, params);
}

SIM_CALL(cuGraphMemsetNodeSetParams, 10000, CUgraphNode node, const void* params) {
  set(node, CU_GRAPH_NODE_TYPE_MEMSET, params);
}

SIM_CALL(cuGraphHostNodeSetParams, 10000, CUgraphNode node, const void* params) {
  set(node, CU_GRAPH_NODE_TYPE_HOST, params);
}

SIM_CALL(cuGraphEventWaitNodeSetEvent, 11010, CUgraphNode node, CUevent event) {
  set(node, CU_GRAPH_NODE_TYPE_WAIT_EVENT, &event);
}

SIM_CALL(cuGraphEventRecordNodeSetEvent, 11010, CUgraphNode node, CUevent event) {
  set(node, CU_GRAPH_NODE_TYPE_EVENT_RECORD, &event);
}

SIM_CALL(cuGraphBatchMemOpNodeSetParams, 11070, CUgraphNode node, const void* params) {
  set(node, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, params);
}

// There are no external semaphores, so whichever node is named here has the wrong type.
SIM_CALL(cuGraphExternalSemaphoresSignalNodeSetParams, 11020, CUgraphNode, const void*) { require(false); }
SIM_CALL(cuGraphExternalSemaphoresWaitNodeSetParams, 11020, CUgraphNode, const void*) { require(false); }

SIM_CALL(cuGraphNodeSetParams, 12020, CUgraphNode node, void* params) {
  const auto& generic = as<CUgraphNodeParams>(params);
  set(node, generic.type, params_in(generic));
}

SIM_CALL(cuGraphKernelNodeGetParams, 10000, CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v1* params) {
  describe_kernel(node, params);
}

SIM_CALL(cuGraphKernelNodeGetParams_v2, 12000, CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v2* params) {
  describe_kernel(node, params);
  // A module's function has no CUkernel that a program could name.
  Kernel& kernel = *work_of<Launch>(node).function->kernel;
  params->kern = kernel.owned_by_program() ? kernel.handle() : nullptr;
  params->ctx = work_of<Launch>(node).context->handle();
}

SIM_CALL(cuGraphKernelNodeGetAttribute, 11000, CUgraphNode node, int attribute, CUlaunchAttributeValue* value) {
  require(attribute == CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CUDA_ERROR_NOT_SUPPORTED);
  at(value).cooperative = work_of<Launch>(node).cooperative ? 1 : 0;
}

SIM_CALL(cuGraphMemsetNodeGetParams, 10000, CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* params) {
  at(params) = work_of<Fill>(node).params;
}

SIM_CALL(cuGraphChildGraphNodeGetGraph, 10000, CUgraphNode node, CUgraph* graph) {
  at(graph) = work_of<ChildGraph>(node).graph->handle();
}

SIM_CALL(cuGraphMemAllocNodeGetParams, 11040, CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  const GraphAllocation& allocation = *work_of<GraphAlloc>(node).allocation;
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, device_of(allocation.gpu)};
  at(params) = {{CU_MEM_ALLOCATION_TYPE_PINNED, 0, location}, nullptr, 0, allocation.bytes, allocation.range.base};
}

SIM_CALL(cuGraphMemFreeNodeGetParams, 11040, CUgraphNode node, CUdeviceptr* address) {
  at(address) = work_of<GraphFree>(node).allocation->range.base;
}

}  // namespace tranche::sim
