// A fence is a green context on the SMs that the grant names.
#pragma once

#include "guest/link/contexts.h"
#include "guest/link/partition.h"

namespace tranche::guest::fences {

struct Fence {
  CUdevice device;
  wire::FenceMask mask;
  CUgreenCtx green;
  CUcontext context;
};

inline wire::FenceMask granted(unsigned gpu) {
  return partition::grant().gpus[gpu].fence.load(std::memory_order_acquire);
}

// Builds each fence once. It lives until drop_all(), so that work and graphs left on an old fence stay valid.
CUresult get(const contexts::Context& context, wire::FenceMask mask, const Fence*& fence);
void drop_all(CUdevice device);

inline void count_unfenced_launch() { partition::ledger().unfenced_launches.fetch_add(1, std::memory_order_relaxed); }

// Whether a launch failed only because it needs more SMs at once than the fence has.
inline bool needs_whole_card(CUresult result) {
  return result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE || result == CUDA_ERROR_INVALID_CLUSTER_SIZE;
}

}  // namespace tranche::guest::fences
