// A kernel node runs in the context that it names, whatever stream launches its graph. This names another.
#pragma once

#include <array>
#include <vector>

#include "guest/compute/fences.h"

namespace tranche::guest::retarget {

// The fence of each of the partition's GPUs, since a graph can span several.
using Placement = std::array<wire::FenceMask, wire::kMaxGpus>;

// What the guest chooses under each GPU's `granted` fence. It is the whole card where the process has no context.
using Source = wire::FenceMask (*)(unsigned gpu);
CUresult choose(Source granted, Placement& placement);
bool is_within_grant(const Placement& placement);

struct Origin {
  CUgraphNode node;
  CUcontext context;
};

struct Report {
  std::vector<Origin> moved;
  bool escapes = false;  // some kernels are out of reach or too large, and stay on the whole card
};

CUresult move(CUgraph graph, const Placement& placement, Report& report);
void restore(const Report& report);

// Rewrites the parameters of one kernel; a null `ctx` in them is the current context.
CUresult move(CUDA_KERNEL_NODE_PARAMS_v2& kernel, const Placement& placement);

}  // namespace tranche::guest::retarget
