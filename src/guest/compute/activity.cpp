#include "guest/compute/activity.h"

#include <algorithm>
#include <cstdlib>

#include "guest/compute/lanes.h"
#include "guest/compute/time_account.h"
#include "guest/link/driver.h"
#include "guest/link/gate.h"
#include "guest/link/thread.h"

namespace tranche::guest::activity {
namespace {

constexpr std::uint64_t kLongestSampleNs = 50 * kMillisecond;     // a longer gap means that the process was stopped
constexpr std::uint64_t kUnwatchedLingerNs = 100 * kMillisecond;  // spares a periodic program the cost of waking it

constinit std::atomic<bool> started{false};
constinit std::atomic<bool> ended{false};
constinit std::atomic<bool> in_driver{false};
constinit std::atomic<int> wanting_turn{0};
constinit std::atomic<std::uint64_t> woken_at_ns{0};

std::uint64_t period_ns() {
  const std::uint32_t bits = gate::bits();
  if (partition::grant().time_limit != 0) return 500 * kMicrosecond;
  return (bits & wire::kGateWatched) != 0 ? kMillisecond : 5 * kMillisecond;
}

void publish(std::uint64_t active_at_ns) {
  const bool changed = (partition::slot().active_at_ns.exchange(active_at_ns) == 0) != (active_at_ns == 0);
  if (changed && (gate::bits() & wire::kGateWatched) != 0) partition::notify_daemon(wire::NoticeKind::kActivity);
}

lanes::Survey survey() {
  static constinit std::uint32_t busy_gpus = 0;
  in_driver = true;
  const bool wanted = wanting_turn != 0;
  const lanes::Survey found = ended ? lanes::Survey{} : lanes::survey().value_or(lanes::Survey{busy_gpus, true});
  in_driver = false;
  busy_gpus = found.busy_gpus;
  return {busy_gpus, found.active || wanted};
}

// Each sample stands for the time since the last. The first falls at a random point of its period, so that bursts
// shorter than a period are neither always seen nor always missed.
void watch_until_idle(std::uint64_t& random) {
  std::uint64_t active_at_ns = monotonic_ns();
  publish(active_at_ns);
  random = mix(random, active_at_ns);
  std::uint64_t pause_ns = (random >> 32U) % period_ns();
  std::uint64_t sampled_at_ns = woken_at_ns + pause_ns - period_ns();
  for (;; pause_ns = period_ns()) {
    sleep_for(pause_ns);
    const lanes::Survey found = survey();
    const std::uint64_t now_ns = monotonic_ns();
    time_account::book(found.busy_gpus, std::max(sampled_at_ns, now_ns - kLongestSampleNs), now_ns);
    sampled_at_ns = now_ns;

    if (found.active) {
      publish(active_at_ns = now_ns);
    } else if ((gate::bits() & wire::kGateWatched) != 0 || now_ns - active_at_ns > kUnwatchedLingerNs) {
      return;
    }
  }
}

void* watch(void*) {
  const RelaxedCapture relaxed;
  for (std::uint64_t random = getpid(); !ended;) {
    watch_until_idle(random);
    // A launch that still saw this thread awake has marked its lane by now.
    woken_at_ns = monotonic_ns();
    asleep = 1;
    if (survey().active) asleep = 0;
    if (asleep != 0) publish(0);
    while (asleep != 0) futex_wait(asleep, 1, 60 * kSecond);
  }
  return nullptr;
}

// The driver's own exit handlers, which were registered earlier and so run later, free what the thread is asking about.
void end_watch() {
  ended = true;
  if (partition::forked_from_guest()) return;
  for (const std::uint64_t began_ns = monotonic_ns(); in_driver && monotonic_ns() - began_ns < kSecond;) {
    sleep_for(50 * kMicrosecond);
  }
  publish(0);
}

}  // namespace

constinit std::atomic<std::uint32_t> asleep{1};

void wake() {
  woken_at_ns = monotonic_ns();
  if (asleep.exchange(0) == 0) return;
  if (started.exchange(true)) return futex_wake(asleep);
  if (std::atexit(end_watch) == 0 && start_thread(watch)) return;
  // The daemon then counts the partition as always active, and keeps its limit with a fence.
  ended = true;
  partition::slot().elastic = 0;
}

void want_turn(bool wanted) {
  wanting_turn += wanted ? 1 : -1;
  stir();
}

bool is_watched() { return !ended; }

}  // namespace tranche::guest::activity
