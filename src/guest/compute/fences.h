// A fence is a green context on the SMs that the grant names.
#pragma once

#include "guest/link/contexts.h"
#include "guest/link/gate.h"
#include "guest/link/partition.h"

namespace tranche::guest::fences {

struct Fence {
  CUdevice device;
  wire::FenceMask mask;
  CUgreenCtx green;
  CUcontext context;
  unsigned sms = 0;
};

inline wire::FenceMask granted(unsigned gpu) {
  const wire::GpuGrant& grant = partition::grant().gpus[gpu];
  return (gate::lease_has_run_out() ? grant.baseline : grant.fence).load(std::memory_order_acquire);
}

// What the partition may use without a loan.
inline wire::FenceMask baseline(unsigned gpu) {
  const wire::GpuGrant& grant = partition::grant().gpus[gpu];
  return (partition::grant().lease_until_ns != 0 ? grant.baseline : grant.fence).load();
}

constexpr bool is_within(wire::FenceMask inner, wire::FenceMask outer) {
  return outer == wire::kWholeCard || (inner != wire::kWholeCard && (inner & ~outer) == 0);
}

struct Choice {
  const Fence* fence = nullptr;  // null is the whole card
  bool lasting = true;           // if not, ask again for the next launch

  wire::FenceMask mask() const { return fence != nullptr ? fence->mask : wire::kWholeCard; }
};

// The fence to run on under a grant of `mask`, or most of it once the process has very many. For as long as there can
// be neither, it is another, and the partition asks for turns. Fences live until drop_all(), so that work and graphs
// left on one stay valid.
CUresult choose(const contexts::Context& context, wire::FenceMask mask, Choice& choice);

// Builds the fences that the grant names now, while a new context has no work that the driver would wait for.
void prepare(const contexts::Context& context);

// Asks the daemon to keep requests and limits by time for a while, since this process's work cannot follow a fence.
inline constexpr std::uint64_t kForGood = UINT64_MAX;
inline constexpr std::uint64_t kTurnsAfterALaunchNs = 10 * kSecond;  // as long as a time limit's longest pause
void ask_for_turns(std::uint64_t for_ns);

// One that has been chosen before, or null.
const Fence* find(unsigned gpu, wire::FenceMask mask);
void drop_all(unsigned gpu);

// Whether a fence is waiting to be built, which takes a moment with no work in flight.
extern constinit std::atomic<std::uint32_t> gpus_awaiting_drain;
inline bool awaiting_drain() { return gpus_awaiting_drain.load(std::memory_order_relaxed) != 0; }

inline void count_unfenced_launch() { partition::ledger().unfenced_launches.fetch_add(1, std::memory_order_relaxed); }

// Whether a launch failed only because it needs more SMs at once than the fence has.
inline bool needs_whole_card(CUresult result) {
  return result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE || result == CUDA_ERROR_INVALID_CLUSTER_SIZE;
}

}  // namespace tranche::guest::fences
