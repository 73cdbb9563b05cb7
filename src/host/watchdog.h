// Holds what NVML shows of one partition against what it was granted. It only judges; others record and act.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/process.h"
#include "model/partition.h"

namespace tranche::host {

// The driver can grow local memory and load code at a launch, where no hook sees it coming.
inline constexpr std::uint64_t kToleranceBytes = 256 * kMiB;
inline constexpr Duration kTolerated = 1s;
// Longer than a large context takes to end, during which only the ledger knows of it.
inline constexpr Duration kUnseenFor = 5s;

// The most that a partition can hold on one GPU and not be stopped for it.
inline std::uint64_t most_held_on(const model::Placement& placement) {
  return std::max(placement.memory_limit_bytes, placement.memory_tolerated_bytes) + kToleranceBytes;
}

// One of the partition's processes on one GPU.
struct Presence {
  Process process;
  model::GpuProcess use;
  unsigned gpu = 0;       // the host's index
  bool attached = false;  // it holds a slot
};

struct Finding {
  std::string reason;
  std::string message;
  std::optional<ProcessId> culprit;  // to be stopped
};

class Watchdog {
 public:
  // Called once a round. Each finding is made once.
  std::vector<Finding> review(const model::PartitionStatus& status, const std::vector<Presence>& presences,
                              Clock::time_point now);

  // Called once a round too: whether NVML shows none of a partition that has CUDA contexts, so that it is blind.
  std::optional<Finding> review_sight(bool has_contexts, const std::vector<Presence>& presences, Clock::time_point now);

 private:
  std::optional<Finding> review_sum(const model::Placement& placement, const std::vector<Presence>& presences,
                                    Clock::time_point now);

  using Charge = std::pair<ProcessId, std::string>;  // a process, and a finding's reason
  std::set<Charge> suspected_;                       // in the last round
  std::set<Charge> reported_;
  std::set<ProcessId> condemned_;
  std::map<unsigned, Clock::time_point> over_since_;  // by GPU
  std::optional<Clock::time_point> unseen_since_;
  bool reported_unseen_ = false;
};

}  // namespace tranche::host
