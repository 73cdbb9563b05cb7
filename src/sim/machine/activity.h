// How busy one card has been. It lives in shared memory, where all zeros means idle.
#pragma once

#include <algorithm>
#include <atomic>

#include "sim/machine/posix.h"

namespace tranche::sim {

// The time during which at least one process used a resource.
class BusyTime {
 public:
  // Only what lies beyond everything added so far counts, so work that overlaps counts once. Work that
  // `goes_on` will be added again, from `end`.
  void add(Nanos start, Nanos end, bool goes_on) {
    Nanos reached = until_.load();
    while (reached < end && !until_.compare_exchange_weak(reached, end)) {
    }
    // A mark far in the future was left by an earlier boot.
    if (reached > end + kStale) until_ = end;
    for (Nanos from = std::max(start, reached); from < end;) {
      const Nanos period = from / kPeriod;
      const Nanos to = std::min(end, (period + 1) * kPeriod);
      add_to_period(period, to - from, goes_on || to < end);
      from = to;
    }
  }

  Nanos total_ns() const { return total_.load(); }

  // Over the last four periods that are whole and fully added.
  unsigned recent_percent(Nanos now) const {
    Nanos busy = 0;
    const Nanos end = first_unsettled(now / kPeriod);
    for (Nanos period = end - 4; period < end; ++period) {
      busy += busy_in(period, periods_[period % kPeriods].load());
    }
    return static_cast<unsigned>((busy * 100 + 2 * kPeriod) / (4 * kPeriod));
  }

 private:
  static constexpr Nanos kPeriod = 50'000'000;
  static constexpr Nanos kPeriods = 8;
  static constexpr Nanos kStale = 60'000'000'000;
  static constexpr Nanos kGoesOn = 1U << 31U;
  static constexpr Nanos kPatiencePeriods = 10;  // then the process whose work went on is taken for dead

  // A cell has the period's number in its high half, so that one exchange both recycles it and adds to it.
  static Nanos busy_in(Nanos period, Nanos cell) {
    return cell >> 32U == (period & UINT32_MAX) ? cell & (kGoesOn - 1) : 0;
  }

  // Running work is added some milliseconds late, and later still on a busy machine. That gap is not idle time.
  Nanos first_unsettled(Nanos current) const {
    for (Nanos period = current; current - period < kPatiencePeriods; --period) {
      const Nanos cell = periods_[period % kPeriods].load();
      if (busy_in(period, cell) != 0) return (cell & kGoesOn) != 0 ? period : current;
    }
    return current;
  }

  void add_to_period(Nanos period, Nanos busy, bool goes_on) {
    const Nanos label = period << 32U | (goes_on ? kGoesOn : 0);
    std::atomic<Nanos>& cell = periods_[period % kPeriods];
    Nanos seen = cell.load();
    while (!cell.compare_exchange_weak(seen, label | (busy_in(period, seen) + busy))) {
    }
    total_ += busy;
  }

  std::atomic<Nanos> until_;
  std::atomic<Nanos> total_;
  std::atomic<Nanos> periods_[kPeriods];
};

struct Activity {
  BusyTime kernels;
  BusyTime dram;
  std::atomic<Nanos> sm_ns;  // each kernel's time, multiplied by the SMs that it occupied
};

}  // namespace tranche::sim
