// One executable graph, instantiated once for each fence that it has lately run on, and kept in step with the
// program's.
#pragma once

#include <vector>

#include "guest/compute/retarget.h"

namespace tranche::guest {

// A change to one node, which the program has made to its own executable graph.
struct NodeEdit {
  CUgraphNode node;
  const CUDA_KERNEL_NODE_PARAMS_v2* kernel;  // null unless the node is a kernel
  FunctionRef<CUresult(CUgraphExec, CUgraphNode)> on_exec;
  FunctionRef<CUresult(CUgraphNode)> on_graph;

  // Applies the change to an executable graph that runs on `placement`.
  CUresult apply(CUgraphExec exec, CUgraphNode target, const retarget::Placement& placement) const;
};

// Not thread-safe. Whatever cannot be followed leaves no variant, and never a wrong one.
class Variants {
 public:
  // Takes a clone of the graph that the program instantiated.
  Variants(CUgraph clone, cuuint64_t flags) : first_(clone), flags_(flags) {}
  Variants(const Variants&) = delete;
  Variants& operator=(const Variants&) = delete;
  ~Variants();

  // These return null where there is none.
  CUgraphExec on(const retarget::Placement& placement);
  CUgraphExec on_any_fence();

  // Whether some kernels of the variant that on() last returned run on the whole card.
  bool escapes() const { return variants_.back().escapes; }

  void update(CUgraph graph);
  void miss_update() { lose_track(); }
  void edit(const NodeEdit& change);
  void enable(CUgraphNode node, bool enabled);

 private:
  struct Variant {
    retarget::Placement placement;
    CUgraphExec exec;
    bool stale;
    bool escapes = false;
  };

  static bool move_to(CUgraph graph, Variant& variant);
  bool catch_up(Variant& variant);
  void refresh(Variant& variant);
  void discard(Variant& variant);
  void lose_track();

  // A program names nodes by the graph that it instantiated, even after updating from another. So every variant is
  // instantiated from the first clone, and then updated from the latest.
  CUgraph first_;
  CUgraph latest_ = nullptr;
  cuuint64_t flags_;
  std::uint64_t retry_at_ns_ = 0;      // after a variant found no memory
  bool clones_are_current_ = true;     // if not, only the variants that exist hold the latest changes
  std::vector<Variant> variants_;      // the latest used comes last
  std::vector<CUgraphNode> disabled_;  // in first_
};

}  // namespace tranche::guest
