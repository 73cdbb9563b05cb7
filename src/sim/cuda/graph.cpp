#include "sim/cuda/graph.h"

#include <unordered_map>

#include "sim/cuda/entry.h"

namespace tranche::sim {
namespace {

// A null list asks for the count, and spare room is filled with nulls.
void list_nodes(const std::vector<Node*>& found, CUgraphNode* handles, size_t* count) {
  const size_t room = handles != nullptr ? at(count) : 0;
  for (size_t i = 0; i < room; ++i) handles[i] = i < found.size() ? found[i]->handle() : nullptr;
  at(count) = handles != nullptr ? std::min(room, found.size()) : found.size();
}

void list_graph(CUgraph graph, bool roots_only, CUgraphNode* handles, size_t* count) {
  std::vector<Node*> found;
  for (const auto& node : Graph::from(graph).nodes) {
    if (!roots_only || node->dependencies.empty()) found.push_back(node.get());
  }
  list_nodes(found, handles, count);
}

void add_edges(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  const Graph& graph = Graph::from(handle);
  const std::vector<Node*> sources = graph.own_nodes(from, count), targets = graph.own_nodes(to, count);
  for (size_t i = 0; i < count; ++i) {
    std::vector<Node*>& dependencies = targets[i]->dependencies;
    require(sources[i] != targets[i] && std::count(dependencies.begin(), dependencies.end(), sources[i]) == 0);
    dependencies.push_back(sources[i]);
  }
}

}  // namespace

int Node::type() const {
  constexpr std::array<int, std::variant_size_v<Work>> kTypes{
      CU_GRAPH_NODE_TYPE_KERNEL,     CU_GRAPH_NODE_TYPE_MEMCPY,       CU_GRAPH_NODE_TYPE_MEMSET,
      CU_GRAPH_NODE_TYPE_HOST,       CU_GRAPH_NODE_TYPE_GRAPH,        CU_GRAPH_NODE_TYPE_EMPTY,
      CU_GRAPH_NODE_TYPE_WAIT_EVENT, CU_GRAPH_NODE_TYPE_EVENT_RECORD, CU_GRAPH_NODE_TYPE_MEM_ALLOC,
      CU_GRAPH_NODE_TYPE_MEM_FREE,   CU_GRAPH_NODE_TYPE_BATCH_MEM_OP};
  return kTypes[work.index()];
}

Node& Graph::add(Work work, std::vector<Node*> dependencies) {
  Node& node = *nodes.emplace_back(std::make_shared<Node>());
  node.graph = this;
  node.work = std::move(work);
  node.dependencies = std::move(dependencies);
  return node;
}

std::vector<Node*> Graph::own_nodes(const CUgraphNode* handles, size_t count) const {
  std::vector<Node*> found;
  for (size_t i = 0; i < count; ++i) {
    found.push_back(&Node::from((&at(handles))[i]));
    require(found.back()->graph == this);
  }
  return found;
}

std::shared_ptr<Graph> Graph::clone() const {
  auto copy = std::make_shared<Graph>();
  std::unordered_map<const Node*, Node*> copies;
  for (const auto& node : nodes) {
    Node& twin = copy->add(node->work, node->dependencies);
    twin.cloned_from = node->id;
    if (auto* child = std::get_if<ChildGraph>(&twin.work)) child->graph = child->graph->clone();
    copies[node.get()] = &twin;
  }
  for (const auto& node : copy->nodes) {
    for (Node*& dependency : node->dependencies) dependency = copies[dependency];
  }
  return copy;
}

std::vector<Node*> Graph::in_order() const {
  std::vector<Node*> order;
  std::unordered_map<const Node*, size_t> waiting;
  std::unordered_map<const Node*, std::vector<Node*>> dependents;
  for (const auto& node : nodes) {
    if ((waiting[node.get()] = node->dependencies.size()) == 0) order.push_back(node.get());
    for (const Node* dependency : node->dependencies) dependents[dependency].push_back(node.get());
  }
  for (size_t done = 0; done < order.size(); ++done) {
    for (Node* next : dependents[order[done]]) {
      if (--waiting[next] == 0) order.push_back(next);
    }
  }
  require(order.size() == nodes.size());
  return order;
}

bool Graph::has_memory_nodes() const {
  return std::any_of(nodes.begin(), nodes.end(), [](const auto& node) {
    return node->type() == CU_GRAPH_NODE_TYPE_MEM_ALLOC || node->type() == CU_GRAPH_NODE_TYPE_MEM_FREE;
  });
}

OpPtr schedule(const ChildGraph& child, Context& context, const Ops& after) {
  Ops all{enqueue({}, after)};
  std::unordered_map<const Node*, OpPtr> ops;
  for (const Node* node : child.graph->in_order()) {
    Ops before{all.front()};
    for (const Node* dependency : node->dependencies) before.push_back(ops[dependency]);
    all.push_back(ops[node] = node->enabled ? schedule_work(node->work, context, before) : enqueue({}, before));
  }
  return enqueue({}, all);
}

SIM_CALL(cuGraphCreate, 10000, CUgraph* graph, unsigned flags) {
  require(graph != nullptr && flags == 0);
  *graph = std::make_shared<Graph>()->give_to_program();
}

SIM_CALL(cuGraphDestroy, 10000, CUgraph graph) {
  require(Graph::from(graph).owned_by_program());
  Graph::from(graph).retire();
}

SIM_CALL(cuGraphClone, 10000, CUgraph* clone, CUgraph original) {
  require(clone != nullptr);
  require(!Graph::from(original).has_memory_nodes(), CUDA_ERROR_NOT_SUPPORTED);
  *clone = Graph::from(original).clone()->give_to_program();
}

SIM_CALL(cuGraphNodeFindInClone, 10000, CUgraphNode* result, CUgraphNode original, CUgraph clone) {
  const std::uint64_t id = Node::from(original).id;
  const auto& nodes = Graph::from(clone).nodes;
  const auto found =
      std::find_if(nodes.begin(), nodes.end(), [&](const auto& node) { return node->cloned_from == id; });
  require(found != nodes.end());
  at(result) = (*found)->handle();
}

SIM_CALL(cuGraphNodeGetType, 10000, CUgraphNode node, int* type) { at(type) = Node::from(node).type(); }
SIM_CALL(cuGraphGetNodes, 10000, CUgraph graph, CUgraphNode* nodes, size_t* count) {
  list_graph(graph, false, nodes, count);
}
SIM_CALL(cuGraphGetRootNodes, 10000, CUgraph graph, CUgraphNode* nodes, size_t* count) {
  list_graph(graph, true, nodes, count);
}

SIM_CALL(cuGraphAddDependencies, 10000, CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  add_edges(graph, from, to, count);
}

// An edge of any kind is a full dependency here.
SIM_CALL(cuGraphAddDependencies_v2, 12030, CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const void*,
         size_t count) {
  add_edges(graph, from, to, count);
}

}  // namespace tranche::sim
