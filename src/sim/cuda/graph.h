// Graphs and their nodes.
#pragma once

#include "sim/cuda/work.h"

namespace tranche::sim {

struct Node : Object<Node, CUgraphNode, CUDA_ERROR_INVALID_VALUE> {
  int type() const;

  Graph* graph = nullptr;
  Work work;
  std::vector<Node*> dependencies;
  std::uint64_t id = next_id();
  std::uint64_t cloned_from = 0;
  bool enabled = true;
  std::vector<void*> argument_pointers;  // lent to the program by cuGraphKernelNodeGetParams
};

struct Graph : Object<Graph, CUgraph, CUDA_ERROR_INVALID_VALUE> {
  Node& add(Work work, std::vector<Node*> dependencies);
  std::vector<Node*> own_nodes(const CUgraphNode* handles, size_t count) const;
  std::shared_ptr<Graph> clone() const;
  // Each node after all that it depends on. Fails if there is a cycle.
  std::vector<Node*> in_order() const;
  bool has_memory_nodes() const;

  std::vector<std::shared_ptr<Node>> nodes;
  std::weak_ptr<Graph> instance;  // a graph with memory nodes may have only one
};

// Turns what a program passed for a node of that type into work.
Work work_from(int type, const void* params);
// Where the parameters for work_from are in the generic form.
const void* params_in(const CUgraphNodeParams& generic);
CUDA_KERNEL_NODE_PARAMS_v2 widen(const CUDA_KERNEL_NODE_PARAMS_v1* params);

}  // namespace tranche::sim
