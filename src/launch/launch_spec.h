// From a partition to the way its processes start.
#pragma once

#include <string>
#include <vector>

#include "launch/installation.h"
#include "model/launch_spec.h"
#include "model/partition.h"

namespace tranche::launch {

// Where the daemon has put what one partition needs.
struct Site {
  std::string directory;
  std::string mps_pipes;  // for the timeslice tier, a directory in which no MPS daemon listens
};

// `gpus` are all of the host's, by index.
model::LaunchSpec make_launch_spec(const model::Partition& partition, const Site& site,
                                   const std::vector<model::Gpu>& gpus, const StateDirectory& state,
                                   const Driver& driver);

// The environment of a process on the host that starts by `spec`, and would otherwise have had `inherited`.
Environment environment_for(const model::LaunchSpec& spec, Environment inherited, const StateDirectory& state);

}  // namespace tranche::launch
