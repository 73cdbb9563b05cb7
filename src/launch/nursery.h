// Starts shims for a daemon whose own children would end with it, as all of a container's processes do. The two must
// share a PID namespace and the state directory, and find programs at the same paths.
#pragma once

#include <string>

#include "base/spawn.h"
#include "base/state_directory.h"

namespace tranche::launch {

// Set to anything, it makes the daemon use the nursery.
inline constexpr const char* kNurseryVariable = "TRANCHE_USE_NURSERY";

// Starts `tranche shim` with these arguments.
void spawn_shim(Command shim, const Fd& complaints);

// Has the nursery do that, and returns the end that the complaints come to.
Fd order_from_nursery(const StateDirectory& state, const Command& shim);

[[noreturn]] void run_nursery(const StateDirectory& state);

}  // namespace tranche::launch
