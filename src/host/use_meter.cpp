#include "host/use_meter.h"

#include <algorithm>

#include "base/units.h"

namespace tranche::host {

void UseMeter::add(std::uint64_t busy_total_ns, double sm_part) {
  // The guest can write anything there, and a huge step would swamp all later ones.
  constexpr std::uint64_t kLongestStepNs = 10'000'000'000;
  const auto step_ns =
      static_cast<double>(std::min(minus(busy_total_ns, reported_ns_.value_or(busy_total_ns)), kLongestStepNs));
  reported_ns_ = busy_total_ns;
  total_.busy_ns += step_ns;
  total_.compute_ns += step_ns * sm_part;
}

std::optional<Use> UseMeter::read(Clock::time_point now) {
  total_.at = now;
  marks_.push_back(total_);
  while (marks_.size() > 2 && now - marks_[1].at >= 950ms) marks_.pop_front();
  const Mark& first = marks_.front();
  const double span_ns = std::chrono::duration<double, std::nano>(now - first.at).count();
  if (span_ns <= 0) return std::nullopt;
  const double busy_ns = total_.busy_ns - first.busy_ns;
  const double whole_ns = std::max(span_ns, busy_ns);
  return Use{100 * busy_ns / whole_ns, 100 * (total_.compute_ns - first.compute_ns) / whole_ns};
}

}  // namespace tranche::host
