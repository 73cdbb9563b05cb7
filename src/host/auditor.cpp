#include "host/auditor.h"

#include <algorithm>
#include <utility>

#include "host/watchdog.h"

namespace tranche::host {

void Auditor::review(const Charges& claimed, const std::optional<Evidence>& evidence, bool moving,
                     Clock::time_point now) {
  evidence_ = evidence;
  // Managed memory is charged wherever it lives, so nothing that NVML shows can contradict it.
  const std::uint64_t attributed = claimed.used_bytes - claimed.managed_bytes;
  const bool comparable = evidence && !moving;
  const bool more = comparable && attributed + claimed.granted_bytes > evidence->most_bytes + kToleranceBytes;
  const bool less = comparable && evidence->listed_bytes > attributed + kToleranceBytes;
  if (!more && !less) {
    disputed_since_.reset();
  } else if (!disputed_since_) {
    disputed_since_ = now;
  }
  // A charge comes before its allocation, and may lead it by as long as a context takes to make.
  const auto lasted = now - disputed_since_.value_or(now);
  overstates_ = more && lasted >= kUnseenFor;
  understates_ = less && lasted >= kTolerated;
}

void Auditor::note_allowance(std::optional<std::uint64_t> bytes, const Charges& believed) {
  allowance_bytes_ = bytes;
  when_allowed_ = believed;
}

Charges Auditor::believed(Charges claimed, const Bounds& bounds) const {
  const Evidence seen = evidence_.value_or(Evidence{});
  if (bounds.damaged) return {.used_bytes = std::min(seen.listed_bytes, bounds.limit_bytes + kToleranceBytes)};
  if (!bounds.may_have_moved) claimed.used_bytes += std::exchange(claimed.moved_bytes, 0);

  const std::uint64_t allowed =
      std::max(bounds.request_bytes, std::min(allowance_bytes_.value_or(UINT64_MAX), bounds.limit_bytes));
  // Code that the driver has loaded is charged without leave, but then it is on the card.
  const bool possible = claimed.used_bytes + claimed.moved_bytes <= allowed + kToleranceBytes ||
                        (claimed.used_bytes <= seen.most_bytes && claimed.moved_bytes <= allowed);
  if (!possible) claimed = {when_allowed_.used_bytes, when_allowed_.moved_bytes, when_allowed_.managed_bytes};

  if (overstates_) {
    claimed.used_bytes = seen.listed_bytes + claimed.managed_bytes;
    claimed.granted_bytes = 0;
  } else if (understates_ || !possible) {
    claimed.used_bytes = std::max(claimed.used_bytes, seen.listed_bytes);
    claimed.managed_bytes = std::min(claimed.managed_bytes, claimed.used_bytes - seen.listed_bytes);
  }
  // An ask is granted by raising the allowance.
  claimed.granted_bytes = std::min(claimed.granted_bytes, minus(allowed, claimed.used_bytes + claimed.moved_bytes));
  return claimed;
}

}  // namespace tranche::host
