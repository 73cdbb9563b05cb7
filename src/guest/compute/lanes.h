// The table of the program's streams. Streams here are explicit, never null.
#pragma once

#include "guest/compute/lane.h"

namespace tranche::guest::lanes {

// There is no lane for a stream that the driver rejects, nor for one that is first seen while it is being captured.
Lane* find(CUstream stream);

// Visits the lanes of a context and, for a primary one, of its green contexts.
void for_each_domain(CUcontext context, FunctionRef<void(Domain&)> visit);

void forget(CUstream stream);
void forget_all_in(CUcontext context);

struct Survey {
  std::uint32_t busy_gpus = 0;  // one bit for each that has work in flight now
  bool active = false;          // that, or there has been a launch since the last survey
};

// For one thread only, in the relaxed capture mode.
Survey survey();

}  // namespace tranche::guest::lanes
