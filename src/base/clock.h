#pragma once

#include <chrono>
#include <string>
#include <thread>

namespace tranche {

using Clock = std::chrono::steady_clock;  // CLOCK_MONOTONIC, which guests read too
using Duration = std::chrono::milliseconds;
using namespace std::chrono_literals;

// The time of day in UTC, as RFC 3339 with milliseconds.
std::string timestamp();
std::string timestamp(std::int64_t unix_seconds);  // without them

Duration since_epoch();

// Asks until `done()` holds, eagerly at first, and returns false if `patience` runs out.
template <typename Condition>
bool wait_until(Duration patience, const Condition& done) {
  const auto deadline = Clock::now() + patience;
  for (Duration pause = 1ms; !done(); pause = std::min<Duration>(pause * 2, 20ms)) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace tranche
