#include "guest/compute/costs.h"

#include <algorithm>
#include <array>

#include "guest/link/support.h"

namespace tranche::guest::costs {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr unsigned kIndexBits = 14;

// Timing a launch idles the GPU for about 4 us, so each kind is timed once in this much of its own running.
constexpr std::uint64_t kRetimeAfterNs = 4 * kMillisecond;
constexpr std::uint64_t kMostUntimed = 256;

struct Entry {
  std::atomic<std::uint32_t> tag;
  std::atomic<std::uint32_t> least_ns;
  std::atomic<std::uint32_t> likely_ns;
  std::atomic<std::uint32_t> untimed_left;
};
constinit std::array<Entry, 1U << kIndexBits> entries{};

Entry& entry_of(Key key) { return entries[key >> (64 - kIndexBits)]; }
std::uint32_t tag_of(Key key) { return static_cast<std::uint32_t>(key >> 18U) | 1U; }

std::uint32_t untimed_for(std::uint64_t likely_ns) { return std::min(kRetimeAfterNs / likely_ns, kMostUntimed); }

}  // namespace

std::optional<Cost> recall(Key key) {
  Entry& entry = entry_of(key);
  if (entry.tag.load(std::memory_order_acquire) != tag_of(key)) return std::nullopt;
  const std::uint32_t left = entry.untimed_left.load(kRelaxed);
  const Cost cost{entry.least_ns.load(kRelaxed), entry.likely_ns.load(kRelaxed), left == 0};
  entry.untimed_left.store(cost.due ? untimed_for(cost.likely_ns) : left - 1, kRelaxed);
  return cost;
}

void learn(Key key, std::uint64_t took_ns, bool trusted) {
  Entry& entry = entry_of(key);
  const auto sample = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(took_ns, 1, UINT32_MAX));
  const bool known = entry.tag.load(kRelaxed) == tag_of(key);
  const std::uint32_t likely_ns = known ? std::max(sample, entry.likely_ns.load(kRelaxed) / 2 + sample / 2) : sample;
  entry.least_ns.store(known && !trusted ? std::min(sample, entry.least_ns.load(kRelaxed)) : sample, kRelaxed);
  entry.likely_ns.store(likely_ns, kRelaxed);
  entry.untimed_left.store(untimed_for(likely_ns), kRelaxed);
  entry.tag.store(tag_of(key), std::memory_order_release);
}

}  // namespace tranche::guest::costs
