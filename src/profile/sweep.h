// Takes a running program through some sizes, and measures its pace at each. Times are in seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tranche::profile {

// The program, its card and the clock.
class Rig {
 public:
  struct Moment {
    double at = 0;
    std::uint64_t launches = 0;
  };

  virtual ~Rig() = default;
  // Waits a moment. Nothing once the program has ended.
  virtual std::optional<Moment> next() = 0;
  // Returns the size that it got, which may be a little less beside others' requests.
  virtual unsigned fence(unsigned sms) = 0;
  // The part of the card's peak bandwidth that was used since the last call.
  virtual std::optional<double> dram() = 0;
};

struct Plan {
  std::vector<unsigned> sizes;  // rising, and the last is the whole card
  unsigned rounds = 2;
  double dwell = 0.5;
  double tolerance = 0.04;

  // Between two measurements of the same thing.
  double widest_gap() const { return 2.5 * tolerance; }
};

struct Reading {
  double pace = 0;  // launches a second
  std::optional<double> dram;
  unsigned sms = 0;  // that it really had
};

// It begins and ends on the whole card, whose reading is the mean of those two.
struct Round {
  std::vector<Reading> readings;  // as the plan's sizes
  double drift = 0;               // between those two

  double speed(std::size_t size) const { return readings[size].pace / readings.back().pace; }
};

// Between the fastest and the slowest round, as a part of the fastest.
double spread(const std::vector<Round>& rounds, std::size_t size);

// The program must be on the whole card, and is left there unless it ends first. There is one more round than planned
// if they disagree, and there are fewer if it ends.
std::vector<Round> sweep(Rig& rig, const Plan& plan);

}  // namespace tranche::profile
