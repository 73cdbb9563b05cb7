// Decides how much of what a ledger says of one GPU counts against the partition's neighbours. A guest can write any
// figure, so each is held against what the partition was allowed and what NVML shows.
#pragma once

#include <optional>

#include "base/clock.h"
#include "host/memory_link.h"

namespace tranche::host {

// What one survey shows of the partition.
struct Evidence {
  std::uint64_t listed_bytes = 0;  // under its processes
  std::uint64_t most_bytes = 0;    // with all of the card's use that is listed under no other program
  std::size_t processes = 0;       // that have a context
};

// What the daemon knows by itself.
struct Bounds {
  std::uint64_t request_bytes = 0;
  std::uint64_t limit_bytes = 0;  // or what is tolerated beyond it
  bool may_have_moved = false;    // it is suspended, or on its way there or back
  bool damaged = false;
};

class Auditor {
 public:
  // Called once a round. While memory is `moving`, the ledger and NVML are not expected to agree.
  void review(const Charges& claimed, const std::optional<Evidence>& evidence, bool moving, Clock::time_point now);

  // It has been given this allowance, where nothing stands for its limit, while it was believed to have that much.
  void note_allowance(std::optional<std::uint64_t> bytes, const Charges& believed);

  // The claim itself, unless it cannot be true or NVML has contradicted it for a while.
  Charges believed(Charges claimed, const Bounds& bounds) const;

  const std::optional<Evidence>& evidence() const { return evidence_; }

 private:
  std::optional<Evidence> evidence_;
  std::optional<Clock::time_point> disputed_since_;
  bool overstates_ = false;
  bool understates_ = false;
  std::optional<std::uint64_t> allowance_bytes_;
  Charges when_allowed_;
};

}  // namespace tranche::host
