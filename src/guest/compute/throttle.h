// What a launch waits for: room in its lane's window, the end of a pause, and its partition's turn.
#pragma once

#include "guest/compute/pacer.h"

namespace tranche::guest::throttle {

// The window that applies now, or 0 if launches go straight on.
std::uint64_t window_ns();

// Never for good: each wait gives up in the end.
void wait(Pacer& pacer, std::uint64_t window_ns);

}  // namespace tranche::guest::throttle
