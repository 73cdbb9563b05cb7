#pragma once

#include <vector>

#include "guest/link/driver.h"

namespace tranche::guest {

// Visits each node of a graph and of its child graphs with its type, and stops at the first error. The driver offers
// no way into the body of a conditional node.
inline CUresult for_each_node(CUgraph graph, FunctionRef<CUresult(CUgraphNode, int)> visit) {
  size_t count = 0;
  TRANCHE_TRY(cuda.cuGraphGetNodes(graph, nullptr, &count));
  if (count == 0) return CUDA_SUCCESS;
  std::vector<CUgraphNode> nodes(count);
  TRANCHE_TRY(cuda.cuGraphGetNodes(graph, nodes.data(), &count));
  for (CUgraphNode node : nodes) {
    int type = 0;
    TRANCHE_TRY(cuda.cuGraphNodeGetType(node, &type));
    TRANCHE_TRY(visit(node, type));
    if (type != CU_GRAPH_NODE_TYPE_GRAPH) continue;
    CUgraph child = nullptr;
    TRANCHE_TRY(cuda.cuGraphChildGraphNodeGetGraph(node, &child));
    TRANCHE_TRY(for_each_node(child, visit));
  }
  return CUDA_SUCCESS;
}

}  // namespace tranche::guest
