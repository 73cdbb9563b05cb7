// The rules that `tranche rightsize` shares with the daemon's recommendations and automatic mode.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/units.h"

namespace tranche::policy::sizing {

inline constexpr unsigned kMemoryMarginPercent = 20;
inline constexpr unsigned kComputePercentile = 95;
inline constexpr Duration kLeastForAdvice = 1h;

// vLLM, SGLang and TensorFlow take about nine tenths of what they see or more, and JAX three quarters, beside its
// context. Such a peak may say nothing of their need.
constexpr bool is_an_engines_share(double peak_mib, double shown_mib) {
  const double beyond_jax = peak_mib - 0.75 * shown_mib;
  return peak_mib >= 0.85 * shown_mib || (beyond_jax >= 0 && beyond_jax <= std::min(1024.0, 0.05 * shown_mib));
}

// The peak plus 20%, rounded up to a whole MiB, and at least that.
constexpr std::uint64_t memory_for(std::uint64_t peak_bytes) {
  const std::uint64_t bytes = peak_bytes + (peak_bytes * kMemoryMarginPercent + 99) / 100;
  return std::max(up_to_mib(bytes), kMiB);
}

// By nearest rank, so that it is a value that was seen. Leave unknown readings out.
template <typename Value>
std::optional<Value> percentile(std::vector<Value> values, unsigned rank = kComputePercentile) {
  if (values.empty()) return std::nullopt;
  const auto place = values.begin() + (std::max<std::size_t>((values.size() * rank + 99) / 100, 1) - 1);
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

// The request for a use of `percent` of one card, which is a percentile of its readings: rounded up to a whole percent,
// from 1% to 100%. It has no margin, since a partition borrows above its request.
inline Share compute_for(double percent) {
  constexpr double kRoundingError = 1e-4;
  return Share::percent(static_cast<std::uint32_t>(std::clamp(std::ceil(percent - kRoundingError), 1.0, 100.0)));
}

}  // namespace tranche::policy::sizing
