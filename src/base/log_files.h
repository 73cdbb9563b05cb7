// Bounds the logs in the state directory, which their writers keep open for appending.
#pragma once

#include "base/state_directory.h"

namespace tranche {

// Of the daemon's, the gateway's and MPS's logs, each that has passed 8 MiB is emptied, and its last 8 MiB replace
// PATH.1.
void rotate_logs(const StateDirectory& state);

}  // namespace tranche
