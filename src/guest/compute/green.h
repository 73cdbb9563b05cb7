// Makes the green context for a set of SMs.
#pragma once

#include "guest/compute/fences.h"

namespace tranche::guest::green {

// Waits until a context has finished what it has been given so far, and says whether it did in time. The driver waits
// for the same when it makes a green context, but for ever, and that work may be waiting for the next launch.
bool wait_until_drained(CUcontext root, std::uint64_t patience_ns);

// Fills in the rest of a fence whose device and mask are set.
CUresult build(unsigned group_size, fences::Fence& fence);

}  // namespace tranche::guest::green
