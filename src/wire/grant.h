// What a partition may use. Only the daemon writes it. The atomic fields may change while guests run; the rest is
// fixed before the first guest starts.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "wire/directory.h"
#include "wire/swap.h"

namespace tranche::wire {

inline constexpr std::uint64_t kGrantMagic = 0x544e415247435254;  // "TRCGRANT"

enum class Tier : std::uint32_t { kTimeslice = 1, kMps = 2 };

// Bits of Grant::gate. While none is set, a launch goes straight to the driver.
inline constexpr std::uint32_t kGateFenced = 1;    // some GPU has had a fence; set after the fence, and never cleared
inline constexpr std::uint32_t kGateHeld = 2;      // new work waits, until hold_until_ns at the latest
inline constexpr std::uint32_t kGateWatched = 4;   // others depend on its activity, so it sends a Notice at each change
inline constexpr std::uint32_t kGatePaced = 8;     // launches keep within window_ns and time_limit
inline constexpr std::uint32_t kGateWaiting = 16;  // it is another partition's turn; only with kGatePaced

// A set of SMs. Every process splits the card once into groups of GpuGrant::sm_group_size, which names the same
// physical SMs everywhere. Bit i is group i, and the SMs left over by the split are the bit after the last group.
using FenceMask = std::uint64_t;
inline constexpr FenceMask kWholeCard = 0;

inline constexpr std::uint32_t kWholeTime = 10'000;  // of Grant::time_limit

// Bits of Grant::zeroing.
inline constexpr std::uint32_t kZeroOnRelease = 1;
inline constexpr std::uint32_t kZeroOnTaking = 2;  // since a process that is killed zeroes nothing

struct GpuGrant {
  std::array<char, 48> uuid;  // as NVML spells it, "GPU-..." or a compute instance's "MIG-...", zero-terminated
  std::atomic<std::uint64_t> memory_limit_bytes;
  std::atomic<FenceMask> fence;
  std::uint64_t context_bytes;                   // what a context is charged until it has been measured
  std::uint32_t sm_group_size;                   // 0 where the card cannot be fenced
  std::atomic<std::uint32_t> fence_is_no_limit;  // so a guest that cannot build it may run without
  std::atomic<FenceMask> baseline;               // the fence once the lease has run out
  // While the partition holds more than a limit that was lowered: the most that the driver's own growth, such as a
  // kernel that is loaded on first use, may take it to. Otherwise 0.
  std::atomic<std::uint64_t> memory_tolerated_bytes;
  // While the card has no room for all limits: the most that the partition may hold without an Ask. Otherwise 0.
  std::atomic<std::uint64_t> memory_allowance_bytes;
  std::atomic<std::uint64_t> memory_request_bytes;
  std::uint64_t process_limit_bytes;  // for each process, within the partition's limit; 0 is none
  std::array<std::uint32_t, 2> spare;
};

struct Grant {
  std::uint64_t magic;
  std::uint32_t version;
  std::atomic<std::uint32_t> gate;           // also a futex, which the daemon wakes when it clears a bit
  std::atomic<std::uint64_t> hold_until_ns;  // CLOCK_MONOTONIC; a hold ends by itself, so a dead daemon stops nobody
  Tier tier;
  std::uint32_t gpu_count;
  std::array<char, 64> name;  // the partition's, zero-terminated
  // Loans and turns stand only until then, and the daemon keeps renewing it. Zero where there are none.
  std::atomic<std::uint64_t> lease_until_ns;
  std::atomic<std::uint32_t> window_ns;   // the GPU time that each stream may have in flight
  std::atomic<std::uint32_t> time_limit;  // the part of the time that it may keep its GPUs busy; 0 is no limit
  std::atomic<SwapOrder> swap_order;      // also a futex, which the daemon wakes at each order
  std::atomic<SwapCause> swap_cause;
  std::atomic<std::uint64_t> drain_until_ns;  // a drain ends by itself, so a dead daemon stops nobody half way
  std::atomic<std::uint32_t> reports_calls;   // in Slot::called_at_ns; a guest reads this again at each swap order
  std::atomic<std::uint32_t> zeroing;
  // The size of the latest suspend, if its copy may be pinned and stay on the host after the resume. Otherwise 0.
  std::atomic<std::uint64_t> pinnable_bytes;
  std::array<std::uint64_t, 14> spare;
  std::array<GpuGrant, kMaxGpus> gpus;  // in the order in which the partition numbers them
};

static_assert(sizeof(GpuGrant) == 128 && sizeof(Grant) == 2304, "the layout is a released format");

}  // namespace tranche::wire
