// Turns a guest's running total of busy time on one GPU into its use over about the last second.
#pragma once

#include <deque>
#include <optional>

#include "base/clock.h"

namespace tranche::host {

struct Use {
  double busy_percent = 0;
  double compute_percent = 0;  // weighted by the part of the SMs that it could use
};

class UseMeter {
 public:
  // `sm_part`, from 0 to 1, is what it could use since the last call.
  void add(std::uint64_t busy_total_ns, double sm_part);

  // Ends a round. There is no figure until the second.
  std::optional<Use> read(Clock::time_point now);

 private:
  struct Mark {
    Clock::time_point at;
    double busy_ns = 0;
    double compute_ns = 0;
  };

  std::optional<std::uint64_t> reported_ns_;
  Mark total_;
  std::deque<Mark> marks_;
};

}  // namespace tranche::host
