// The part of a partition's pages that is about compute: the terms that the arbiter sets, and what its guests report.
#pragma once

#include <optional>
#include <vector>

#include "host/shared_page.h"
#include "policy/compute/plan.h"

namespace tranche::host {

struct Terms {
  std::vector<policy::Allotment> gpus;  // as the partition numbers them
  std::optional<Share> limit;
  bool watched = false;  // somebody's terms depend on its activity
  bool waits = false;    // for its turn

  bool operator==(const Terms&) const = default;
};

// The totals only ever grow, unless a guest has written garbage.
struct Pulse {
  bool working = false;    // some process has work in flight, or waits for a turn
  bool dated = false;      // some process cannot say
  bool unmovable = false;  // some process's work cannot follow a fence
  std::vector<std::uint64_t> busy_ns;
  std::uint64_t charged_ns = 0;
  std::uint64_t throttled_ns = 0;
};

// Also wakes the guests that wait on the gate.
void clear_gate_bits(std::atomic<std::uint32_t>& gate, std::uint32_t bits);

// For any thread, but only the arbiter's writes.
class ComputeLink {
 public:
  ComputeLink(const SharedPage& grant, const SharedPage& ledger, std::size_t gpu_count)
      : grant_(grant), ledger_(ledger), gpu_count_(gpu_count) {}

  Pulse pulse(Clock::time_point now) const;
  model::Fence fence(unsigned gpu) const;

  // Loans and turns among the terms lapse at `lease_until`, and the partition then falls back to its baseline.
  void grant(const Terms& terms, Clock::time_point lease_until);

 private:
  const SharedPage& grant_;
  const SharedPage& ledger_;
  std::size_t gpu_count_;
  std::optional<Share> limit_;  // as last granted; the whole card is none
};

}  // namespace tranche::host
