// Twins of the executable graphs of a partition, which may be fenced at any time.
//
// The program's own executable graph is left as it made it, and takes every update first, so errors are the driver's.
// Beside it the guest keeps a copy of its source, and from that builds a variant for each fence. A graph that cannot be
// copied is instead pinned: instantiated directly on the fence that needs no loan.
#pragma once

#include "guest/compute/variants.h"

namespace tranche::guest::graphs {

// `exec` is read after the call.
CUresult instantiate(CUgraphExec* exec, CUgraph graph, cuuint64_t flags, DriverCall call);
void forget(CUgraphExec exec);
void forget_all_in(CUcontext root);

// Launches or uploads the variant for the present fence.
CUresult run(CUgraphExec exec, CUstream stream, bool is_launch, FunctionRef<CUresult(CUgraphExec, CUstream)> call);

CUresult update(CUgraphExec exec, CUgraph graph, DriverCall call);
CUresult enable(CUgraphExec exec, CUgraphNode node, unsigned enabled, DriverCall call);
CUresult edit(CUgraphExec exec, const NodeEdit& change);

}  // namespace tranche::guest::graphs
