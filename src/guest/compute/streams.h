// Sends a program's calls through their stream's lane. Streams here are explicit, never null.
#pragma once

#include "guest/compute/costs.h"
#include "guest/compute/lane.h"

namespace tranche::guest::streams {

struct Launch {
  FunctionRef<costs::Key()> key;
  // Gets the stream to use, and the fence that it is on. Null is the whole card, and the program's own stream.
  FunctionRef<CUresult(CUstream, const fences::Fence*)> call;
  bool stays_at_home = false;
};

// Work for the SMs: it counts as activity, waits for what throttles the partition, and goes to the fence. Work too
// large for the fence runs at home, and is counted.
CUresult launch(CUstream stream, const Launch& launch);

// The rest is needed only once the partition has had a fence.
CUresult at_home(CUstream stream, DriverCall call);

// For a query or a wait, which adds no work: `call` gets each stream that holds some of this one's, until one fails.
CUresult observe(CUstream stream, FunctionRef<CUresult(CUstream)> call);

// For a call that follows, or that everything follows, in a whole context. Null is the current one.
CUresult in_context(CUcontext context, DriverCall call);

void attributes_changed(CUstream stream);

}  // namespace tranche::guest::streams
