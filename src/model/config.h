// The operator's settings for a daemon.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "model/tenant.h"

namespace tranche::model {

inline constexpr Duration kLongestStopGrace = 10min;

struct Config {
  std::vector<Tenant> tenants{{kDefaultTenant}};
  Duration stop_grace = 10s;             // between SIGTERM and SIGKILL
  Duration borrowers_window = 1ms;       // the GPU time that each stream of a borrower may have in flight
  std::optional<std::string> yaml = "";  // the text that it was read from, unless it only stands in for a bad one
};

// `source` names the text in errors.
Config parse_config(const std::string& yaml, const std::string& source);
Config read_config(const std::string& path);

}  // namespace tranche::model
