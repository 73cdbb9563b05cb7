// The guest's own thread, which watches whether the process has work on the GPU. It books that time, and tells the
// daemon when the process turns active or idle. It starts with the first launch, and sleeps while there is none.
#pragma once

#include <atomic>
#include <cstdint>

namespace tranche::guest::activity {

extern constinit std::atomic<std::uint32_t> asleep;
void wake();

// A launch calls this before and after the driver.
inline void stir() {
  if (asleep.load(std::memory_order_relaxed) != 0) [[unlikely]]
    wake();
}

// A launch that waits for its turn counts as activity.
void want_turn(bool wanted);

// False once the thread has ended, as at exit. Nobody would then ask for this process's turn.
bool is_watched();

}  // namespace tranche::guest::activity
