#include "policy/compute/linger.h"

#include <algorithm>

namespace tranche::policy {

bool Linger::observe(bool working, bool patient, Clock::time_point now) {
  if (working && !working_ && idle_since_) {
    const Nanos pause = now - *idle_since_;
    span_ = pause < kLongestLinger ? std::clamp(2 * pause, span_, kLongestLinger) : kShortestLinger;
  } else if (!working && working_) {
    idle_since_ = now;
    until_ = now + (patient ? span_ : kShortestLinger);
  }
  working_ = working;
  if (working || until_ <= now) until_.reset();
  return working || until_.has_value();
}

}  // namespace tranche::policy
