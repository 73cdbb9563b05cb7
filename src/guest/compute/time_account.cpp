#include "guest/compute/time_account.h"

#include <algorithm>

#include "guest/link/partition.h"
#include "guest/link/support.h"

namespace tranche::guest::time_account {
namespace {

// A pause starts once it would be this long, so that the partition runs in stretches and not in crumbs.
constexpr std::uint64_t kShortestPauseNs = 10 * kMillisecond;
constexpr std::uint64_t kLongestPauseNs = 10 * kSecond;
constexpr std::uint64_t kHeldLatelyNs = 5 * kMillisecond;  // a held launch says so more often than this

constinit std::atomic<std::uint64_t> expected_until_ns{0};
constinit std::atomic<std::uint64_t> doubtful_ns{0};

wire::TimeAccount& account() { return partition::ledger().time; }
std::uint32_t limit() { return partition::grant().time_limit.load(std::memory_order_relaxed); }

bool is_shut() { return pause_ns() != 0 || (partition::grant().gate.load() & wire::kGateWaiting) != 0; }

void owe(std::uint64_t used_ns, std::uint64_t now_ns) {
  const std::uint32_t share = limit();
  if (share == 0) return;
  std::uint64_t seen_ns = account().repaid_at_ns.load();
  std::uint64_t repaid_at_ns = 0;
  do {
    const std::uint64_t owed_from_ns =
        std::clamp(seen_ns, wire::saturating_sub(now_ns, used_ns), now_ns + kLongestPauseNs);
    repaid_at_ns = std::min(owed_from_ns + used_ns * wire::kWholeTime / share, now_ns + kLongestPauseNs);
  } while (!account().repaid_at_ns.compare_exchange_weak(seen_ns, repaid_at_ns));
  if (repaid_at_ns > now_ns + kShortestPauseNs || account().paused_until_ns.load() > now_ns) {
    account().paused_until_ns = repaid_at_ns;
  }
}

}  // namespace

void book(std::uint32_t gpus, std::uint64_t from_ns, std::uint64_t to_ns) {
  if (gpus == 0) return note_finished_work();
  for (unsigned gpu = 0; gpu < wire::kMaxGpus; ++gpu) {
    if ((gpus >> gpu & 1U) != 0) account().busy[gpu].add(from_ns, to_ns);
  }
  if (is_shut() && from_ns > expected_until_ns.load() && launch_was_held_since(to_ns - kHeldLatelyNs)) {
    doubtful_ns += to_ns - from_ns;
  } else {
    owe(account().charged.add(from_ns, to_ns), to_ns);
  }
}

void note_finished_work() {
  if (doubtful_ns.load(std::memory_order_relaxed) == 0) return;
  const std::uint64_t used_ns = doubtful_ns.exchange(0);
  if (!is_shut()) return;
  account().charged.total_ns += used_ns;
  owe(used_ns, monotonic_ns());
}

std::uint64_t pause_ns() {
  return limit() == 0 ? 0 : wire::saturating_sub(account().paused_until_ns.load(), monotonic_ns());
}

void expect_work_for(std::uint64_t ns) {
  const std::uint64_t now_ns = monotonic_ns();
  if (now_ns + ns > expected_until_ns.load(std::memory_order_relaxed)) expected_until_ns = now_ns + ns;
}

void note_held_launch(std::uint64_t from_ns, std::uint64_t to_ns) { account().throttled.add(from_ns, to_ns); }

bool launch_was_held_since(std::uint64_t moment_ns) { return account().throttled.until_ns.load() > moment_ns; }

}  // namespace tranche::guest::time_account
