// How long a partition counts as active after its work has ended.
#pragma once

#include <optional>

#include "policy/compute/contender.h"

namespace tranche::policy {

inline constexpr Nanos kShortestLinger = std::chrono::milliseconds(1);
inline constexpr Nanos kLongestLinger = std::chrono::milliseconds(50);

// Taking SMs back delays their owner by a kernel or two. A `patient` partition that comes back soon after it has gone
// idle, as a periodic job does, therefore keeps them through its next pauses, until one outlasts the linger.
class Linger {
 public:
  // Returns whether it counts as active.
  bool observe(bool working, bool patient, Clock::time_point now);

  // When that changes by itself.
  std::optional<Clock::time_point> deadline() const { return until_; }

 private:
  bool working_ = false;
  std::optional<Clock::time_point> idle_since_;
  std::optional<Clock::time_point> until_;
  Nanos span_ = kShortestLinger;
};

}  // namespace tranche::policy
