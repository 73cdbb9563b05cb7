// How the daemon may resize a partition by itself, and what it would advise for one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace tranche::model {

class Field;

template <typename Value>
struct Bounds {
  Value least{};
  Value most{};

  bool operator==(const Bounds&) const = default;
};

// A part of each day in UTC. It may run over midnight.
struct DailyWindow {
  Duration from{};
  Duration to{};

  bool holds(Duration time_of_day) const {
    return from < to ? time_of_day >= from && time_of_day < to : time_of_day >= from || time_of_day < to;
  }
  bool operator==(const DailyWindow&) const = default;
};

DailyWindow parse_daily_window(std::string_view spelling);

// What has no bounds is left alone.
struct RightsizeSpec {
  std::optional<Bounds<std::uint64_t>> memory_bytes;
  std::optional<Bounds<Share>> compute;
  Duration lookback = 24h;
  Duration cool_down = 10min;
  std::optional<DailyWindow> window;  // for shrinking
  bool lower_limit = false;

  bool operator==(const RightsizeSpec&) const = default;
};

RightsizeSpec read_rightsize(const Field& field);
std::string encode_rightsize(const RightsizeSpec& spec);
std::string describe_rightsize(const RightsizeSpec& spec);

struct Recommendation {
  std::string partition;
  std::string tenant;
  Duration observed{};
  std::optional<std::uint64_t> peak_memory_bytes;
  std::uint64_t memory_request_bytes = 0;
  std::uint64_t memory_limit_bytes = 0;
  std::optional<std::uint64_t> memory_bytes;
  Share compute_request;
  std::optional<Share> compute;
  std::string note;  // why one of the two is missing
};

std::string encode_recommendations(const std::vector<Recommendation>& items, bool simulated);

}  // namespace tranche::model
