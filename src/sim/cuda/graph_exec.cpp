// Instantiated graphs: launching them, and changing them in place.
#include "sim/cuda/capture.h"
#include "sim/cuda/entry.h"
#include "sim/cuda/graph.h"
#include "sim/cuda/graph_memory.h"
#include "sim/cuda/module.h"

namespace tranche::sim {
namespace {

constexpr size_t kKernelsInAPage = 1000;

struct Exec : Object<Exec, CUgraphExec, CUDA_ERROR_INVALID_VALUE> {
  std::shared_ptr<Graph> graph;  // a private clone
  unsigned long long flags = 0;
  OpPtr last_launch;  // launches of one instance never overlap
  std::optional<Charge> memory;
};

void charge_for_kernels(Exec& exec, const Graph& graph) {
  size_t kernels = 0;
  for (const auto& node : graph.nodes) {
    const auto* launch = std::get_if<Launch>(&node->work);
    if (launch != nullptr && kernels++ == 0) exec.memory.emplace(launch->context->gpu);
  }
  if (exec.memory) exec.memory->resize(kernels / kKernelsInAPage * kPageBytes);
}

void require_live_code(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (const auto* child = std::get_if<ChildGraph>(&node->work)) require_live_code(*child->graph);
    if (const auto* launch = std::get_if<Launch>(&node->work)) {
      launch->context->usable();
      require(!launch->function->retired(), CUDA_ERROR_INVALID_HANDLE);
    }
  }
}

void instantiate(CUgraphExec* result, CUgraph handle, unsigned long long flags) {
  Graph& graph = Graph::from(handle);
  require(result != nullptr);
  require(!graph.has_memory_nodes() || graph.instance.expired(), CUDA_ERROR_NOT_SUPPORTED);
  require_live_code(graph);
  graph.in_order();
  const auto exec = std::make_shared<Exec>();
  charge_for_kernels(*exec, graph);
  graph.instance = exec->graph = graph.clone();
  exec->flags = flags;
  *result = exec->give_to_program();
}

// Why `to` cannot take on the parameters of `from`, and at which node of `from`.
CUgraphExecUpdateResultInfo obstacle(const Graph& to, const Graph& from) {
  if (to.nodes.size() != from.nodes.size()) return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
  const std::vector<Node*> old_nodes = to.in_order(), new_nodes = from.in_order();
  std::map<const Node*, const Node*> partners;
  const auto paired = [&](const Node* old_node, const Node* new_node) { return partners[old_node] == new_node; };
  for (size_t i = 0; i < old_nodes.size(); ++i) {
    const Node& old_node = *old_nodes[i];
    Node& node = *new_nodes[i];
    partners[&old_node] = &node;
    if (!std::ranges::equal(old_node.dependencies, node.dependencies, paired))
      return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, node.handle()};
    if (old_node.type() != node.type()) return {CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, node.handle()};
    if (const auto* launch = std::get_if<Launch>(&node.work);
        launch != nullptr && launch->context != std::get<Launch>(old_node.work).context) {
      return {CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED, node.handle()};
    }
    if (const auto* child = std::get_if<ChildGraph>(&node.work)) {
      const CUgraphExecUpdateResultInfo inner = obstacle(*std::get<ChildGraph>(old_node.work).graph, *child->graph);
      if (inner.result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return inner;
    }
  }
  return {CU_GRAPH_EXEC_UPDATE_SUCCESS};
}

// The nodes keep their identities, and stay enabled or disabled.
void take_work(Node& to, const Work& from);

void take_parameters(const Graph& to, const Graph& from) {
  const std::vector<Node*> old_nodes = to.in_order(), new_nodes = from.in_order();
  for (size_t i = 0; i < old_nodes.size(); ++i) take_work(*old_nodes[i], new_nodes[i]->work);
}

void take_work(Node& to, const Work& from) {
  if (const auto* child = std::get_if<ChildGraph>(&from))
    return take_parameters(*std::get<ChildGraph>(to.work).graph, *child->graph);
  to.work = from;
}

void update(CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo& info) {
  info = obstacle(*Exec::from(exec).graph, Graph::from(graph));
  require(info.result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  take_parameters(*Exec::from(exec).graph, Graph::from(graph));
}

Node* find_clone(const Graph& graph, std::uint64_t id) {
  for (const auto& node : graph.nodes) {
    if (node->cloned_from == id) return node.get();
    const auto* child = std::get_if<ChildGraph>(&node->work);
    if (Node* inner = child != nullptr ? find_clone(*child->graph, id) : nullptr) return inner;
  }
  return nullptr;
}

Node& node_in(CUgraphExec exec, CUgraphNode original) {
  return at(find_clone(*Exec::from(exec).graph, Node::from(original).id));
}

Node& switchable_node_in(CUgraphExec exec, CUgraphNode original) {
  Node& node = node_in(exec, original);
  require(node.type() <= CU_GRAPH_NODE_TYPE_MEMSET);
  return node;
}

void edit(CUgraphExec exec, CUgraphNode original, int type, const void* params) {
  Node& node = node_in(exec, original);
  require(node.type() == type && type != CU_GRAPH_NODE_TYPE_MEM_ALLOC && type != CU_GRAPH_NODE_TYPE_MEM_FREE);
  const Work work = work_from(type, params);
  if (const auto* launch = std::get_if<Launch>(&work)) require(launch->context == std::get<Launch>(node.work).context);
  if (const auto* child = std::get_if<ChildGraph>(&work)) {
    require(obstacle(*std::get<ChildGraph>(node.work).graph, *child->graph).result == CU_GRAPH_EXEC_UPDATE_SUCCESS);
  }
  take_work(node, work);
}

}  // namespace

SIM_CALL(cuGraphInstantiate, 10000, CUgraphExec* exec, CUgraph graph, CUgraphNode*, char*, size_t) {
  instantiate(exec, graph, 0);
}

SIM_CALL(cuGraphInstantiate_v2, 11000, CUgraphExec* exec, CUgraph graph, CUgraphNode*, char*, size_t) {
  instantiate(exec, graph, 0);
}

SIM_CALL(cuGraphInstantiateWithFlags, 11040, CUgraphExec* exec, CUgraph graph, unsigned long long flags) {
  require((flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) == 0);
  instantiate(exec, graph, flags);
}

SIM_CALL_PT(cuGraphInstantiateWithParams, ptsz, 12000, CUgraphExec* exec, CUgraph graph,
            CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  at(params).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  params->hErrNode_out = nullptr;
  if ((params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) {
    forbid_capture_of(stream_from(params->hUploadStream));
    reserve_for(Graph::from(graph));
  }
  instantiate(exec, graph, params->flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD});
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

SIM_CALL(cuGraphExecDestroy, 10000, CUgraphExec exec) { Exec::from(exec).retire(); }
SIM_CALL(cuGraphExecGetFlags, 12000, CUgraphExec exec, cuuint64_t* flags) { at(flags) = Exec::from(exec).flags; }

SIM_CALL_PT(cuGraphUpload, ptsz, 11010, CUgraphExec exec, CUstream stream) {
  forbid_capture_of(stream_from(stream));
  reserve_for(*Exec::from(exec).graph);
}

SIM_CALL_PT(cuGraphLaunch, ptsz, 10000, CUgraphExec handle, CUstream stream_handle) {
  Exec& exec = Exec::from(handle);
  Stream& stream = stream_from(stream_handle);
  forbid_capture_of(stream);
  require_live_code(*exec.graph);
  Ops after = stream.dependencies();
  after.push_back(exec.last_launch);
  const bool allocates = exec.graph->has_memory_nodes();
  if (allocates) account_for_launch(*exec.graph, (exec.flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0);
  stream.seen_tail = stream.visible_tail();
  stream.tail = exec.last_launch = schedule(ChildGraph{exec.graph}, *stream.context, after);
  if (stream.context->green != nullptr) stream.overlooked_tail = stream.tail;
  if (allocates) keep_reserved_until(stream.tail);
  wait_for_room(stream);
}

SIM_CALL(cuGraphExecUpdate, 10020, CUgraphExec exec, CUgraph graph, CUgraphNode* node, int* result) {
  CUgraphExecUpdateResultInfo info = obstacle(*Exec::from(exec).graph, Graph::from(graph));
  set_if_wanted(node, info.errorNode);
  set_if_wanted(result, info.result);
  update(exec, graph, info);
}

SIM_CALL(cuGraphExecUpdate_v2, 12000, CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  update(exec, graph, at(info));
}

SIM_CALL(cuGraphNodeSetEnabled, 11060, CUgraphExec exec, CUgraphNode node, unsigned enabled) {
  switchable_node_in(exec, node).enabled = enabled != 0;
}

SIM_CALL(cuGraphNodeGetEnabled, 11060, CUgraphExec exec, CUgraphNode node, unsigned* enabled) {
  at(enabled) = switchable_node_in(exec, node).enabled;
}

SIM_CALL(cuGraphExecKernelNodeSetParams, 10010, CUgraphExec exec, CUgraphNode node,
         const CUDA_KERNEL_NODE_PARAMS_v1* params) {
  const CUDA_KERNEL_NODE_PARAMS_v2 wide = widen(params);
  edit(exec, node, CU_GRAPH_NODE_TYPE_KERNEL, &wide);
}

SIM_CALL(cuGraphExecKernelNodeSetParams_v2, 12000, CUgraphExec exec, CUgraphNode node,
         const CUDA_KERNEL_NODE_PARAMS_v2* params) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_KERNEL, params);
}

SIM_CALL(cuGraphExecMemcpyNodeSetParams, 10020, CUgraphExec exec, CUgraphNode node, const void* params, CUcontext) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_MEMCPY, params);
}

SIM_CALL(cuGraphExecMemsetNodeSetParams, 10020, CUgraphExec exec, CUgraphNode node, const void* params, CUcontext) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_MEMSET, params);
}

SIM_CALL(cuGraphExecHostNodeSetParams, 10020, CUgraphExec exec, CUgraphNode node, const void* params) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_HOST, params);
}

SIM_CALL(cuGraphExecChildGraphNodeSetParams, 11010, CUgraphExec exec, CUgraphNode node, CUgraph child) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_GRAPH, &child);
}

SIM_CALL(cuGraphExecEventWaitNodeSetEvent, 11010, CUgraphExec exec, CUgraphNode node, CUevent event) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_WAIT_EVENT, &event);
}

SIM_CALL(cuGraphExecEventRecordNodeSetEvent, 11010, CUgraphExec exec, CUgraphNode node, CUevent event) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_EVENT_RECORD, &event);
}

SIM_CALL(cuGraphExecBatchMemOpNodeSetParams, 11070, CUgraphExec exec, CUgraphNode node, const void* params) {
  edit(exec, node, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, params);
}

SIM_CALL(cuGraphExecNodeSetParams, 12020, CUgraphExec exec, CUgraphNode node, void* params) {
  const CUgraphNodeParams& generic = at(static_cast<CUgraphNodeParams*>(params));
  edit(exec, node, generic.type, params_in(generic));
}

}  // namespace tranche::sim
