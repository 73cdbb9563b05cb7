// What a partition's processes hold. Each has one slot, and the partition's use is the sum over the slots, so a process
// that dies at any instruction leaves nothing behind but its own slot. Nothing here waits for another process.
//
// Guests can write anything into this page. Readers clamp what they read and never index by it unchecked.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "wire/directory.h"
#include "wire/loan.h"
#include "wire/swap.h"

namespace tranche::wire {

inline constexpr std::uint64_t kLedgerMagic = 0x524744454c435254;  // "TRCLEDGR"

enum class MpsLink : std::uint32_t { kUnknown = 0, kAttached = 1, kDetached = 2 };

struct alignas(64) Slot {
  std::atomic<std::uint32_t> taken;  // set once the slot's lock is held; see slot_lock.h
  std::atomic<std::uint32_t>
      host_pid;              // written by the daemon, so that a guest in a PID namespace finds itself in NVML
  std::atomic<MpsLink> mps;  // what the driver told the guest after cuInit
  std::atomic<std::uint32_t> contexts;      // over all GPUs
  std::atomic<std::uint64_t> active_at_ns;  // renewed while it has work in flight or waiting for a turn; otherwise 0
  std::atomic<std::uint32_t> elastic;  // it writes active_at_ns, takes turns and keeps a time limit; older guests don't
  std::atomic<Swapper> swapper;
  std::atomic<std::uint64_t> unmovable_until_ns;  // its work cannot follow a fence, so the partition should take turns
  std::atomic<SwapAnswer> swap_answer;
  std::atomic<std::uint64_t> movable_bytes;  // over all GPUs, as of that answer
  std::atomic<std::uint64_t> called_at_ns;   // its latest CUDA call, to a tenth of a second
  std::atomic<std::uint32_t> held_calls;     // that wait for the end of a suspension
  std::atomic<Reply> reply;                  // written by the daemon; also a futex
  std::atomic<Ask> ask;
  std::atomic<std::uint64_t> asked_bytes;   // on top of what is charged; written before the ask
  std::atomic<std::uint64_t> pinned_bytes;  // of its copy on the host
  std::array<std::uint64_t, 4> spare;
  std::array<std::atomic<std::uint64_t>, kMaxGpus> charged_bytes;
  // The part of charged_bytes that NVML attributes to no process, such as managed memory.
  std::array<std::atomic<std::uint64_t>, kMaxGpus> unattributed_bytes;
  // The part of charged_bytes that is on the host. It stays charged so that no sibling takes the room for its return.
  std::array<std::atomic<std::uint64_t>, kMaxGpus> moved_bytes;
};

// A total of time to which several processes add. Time in which they overlap counts once.
struct Stopwatch {
  std::atomic<std::uint64_t> total_ns;
  std::atomic<std::uint64_t> until_ns;  // CLOCK_MONOTONIC, as are all moments here

  // Returns the part that was new.
  std::uint64_t add(std::uint64_t from_ns, std::uint64_t to_ns) {
    std::uint64_t reached_ns = until_ns.load();
    do {
      if (reached_ns >= to_ns) return 0;
    } while (!until_ns.compare_exchange_weak(reached_ns, to_ns));
    const std::uint64_t fresh_ns = to_ns - std::clamp(from_ns, reached_ns, to_ns);
    total_ns += fresh_ns;
    return fresh_ns;
  }
};

// The partition's use of GPU time, and what it owes for it under a time limit.
struct TimeAccount {
  std::array<Stopwatch, kMaxGpus> busy;        // with work in flight
  Stopwatch charged;                           // busy on any GPU, unless only because a launch was held back
  Stopwatch throttled;                         // with a launch held back
  std::atomic<std::uint64_t> repaid_at_ns;     // when all that was charged is within the limit
  std::atomic<std::uint64_t> paused_until_ns;  // no process launches before then
};

// Between `tranche profile` and the guests. It acts only once there has been a fence. Older guests ignore it.
struct Probe {
  std::atomic<std::uint32_t> counting;
  // The GPU time that a stream may have in flight, so that launches keep step with the GPU. The grant's comes first.
  std::atomic<std::uint32_t> window_ns;
  std::atomic<std::uint64_t> launches;  // of kernels, graphs, fills and device copies, while counting
};

// The daemon creates this zeroed, with magic and version set.
struct Ledger {
  std::uint64_t magic;
  std::uint32_t version;
  std::atomic<std::uint32_t> slots_reached;      // no slot from this index on has ever been taken
  std::atomic<std::uint64_t> charges;            // counts successful charges, and so orders them
  std::atomic<std::uint64_t> refusals;           // requests that were answered with out-of-memory
  std::atomic<std::uint64_t> unfenced_launches;  // launches that could not run on the fence, and ran without it
  TimeAccount time;
  std::atomic<std::uint64_t> zeroed_bytes;                      // on release, in all
  std::array<std::atomic<std::uint64_t>, kMaxGpus> peak_bytes;  // the most charged since the daemon last took it
  Probe probe;
  std::array<std::uint64_t, 2> spare;
  std::array<Slot, kMaxProcesses> slots;
};

static_assert(std::atomic<SwapAnswer>::is_always_lock_free && std::atomic<Ask>::is_always_lock_free);
static_assert(sizeof(Slot) == 512 && sizeof(Ledger) == 512 + 512 * kMaxProcesses, "the layout is a released format");

constexpr std::uint64_t saturating_add(std::uint64_t a, std::uint64_t b) { return a + b < a ? UINT64_MAX : a + b; }
constexpr std::uint64_t saturating_sub(std::uint64_t a, std::uint64_t b) { return a > b ? a - b : 0; }

inline unsigned slots_in_use(const Ledger& ledger) { return std::min(ledger.slots_reached.load(), kMaxProcesses); }

inline std::uint64_t used_bytes(const Ledger& ledger, unsigned gpu) {
  std::uint64_t sum = 0;
  for (unsigned i = 0, end = slots_in_use(ledger); i < end; ++i) {
    sum = saturating_add(sum, ledger.slots[i].charged_bytes[gpu].load());
  }
  return sum;
}

inline std::uint64_t unattributed_bytes(const Ledger& ledger, unsigned gpu) {
  std::uint64_t sum = 0;
  for (unsigned i = 0, end = slots_in_use(ledger); i < end; ++i) {
    sum = saturating_add(sum, ledger.slots[i].unattributed_bytes[gpu].load());
  }
  return sum;
}

// An older guest that reaps a slot leaves this figure behind, but not the charge.
inline std::uint64_t moved_bytes(const Ledger& ledger, unsigned gpu) {
  std::uint64_t sum = 0;
  for (unsigned i = 0, end = slots_in_use(ledger); i < end; ++i) {
    const Slot& slot = ledger.slots[i];
    sum = saturating_add(sum, std::min(slot.moved_bytes[gpu].load(), slot.charged_bytes[gpu].load()));
  }
  return sum;
}

inline void note_peak(Ledger& ledger, unsigned gpu, std::uint64_t bytes) {
  std::uint64_t peak = ledger.peak_bytes[gpu].load();
  while (peak < bytes && !ledger.peak_bytes[gpu].compare_exchange_weak(peak, bytes)) {
  }
}

// Adds `bytes` to `slot` if the partition then stays within `limit`. A charge is published before it is counted, and
// stands only if no other was counted since the sum was read: of two that race for the last room, exactly one wins.
inline bool try_charge(Ledger& ledger, Slot& slot, unsigned gpu, std::uint64_t bytes, std::uint64_t limit) {
  for (;;) {
    std::uint64_t seen = ledger.charges.load();
    const std::uint64_t used = used_bytes(ledger, gpu);
    if (bytes > saturating_sub(limit, used)) return false;
    slot.charged_bytes[gpu] += bytes;
    if (ledger.charges.compare_exchange_strong(seen, seen + 1)) {
      note_peak(ledger, gpu, used + bytes);
      return true;
    }
    slot.charged_bytes[gpu] -= bytes;
  }
}

}  // namespace tranche::wire
