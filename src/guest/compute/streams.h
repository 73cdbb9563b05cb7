// Sends the calls of a fenced partition through their stream's lane. Streams here are explicit, never null.
#pragma once

#include "guest/compute/fences.h"

namespace tranche::guest::streams {

// `call` gets the stream to use, and whether that is a twin. Work too large for the fence runs at home, and is counted.
CUresult on_twin(CUstream stream, FunctionRef<CUresult(CUstream, bool)> call);
CUresult at_home(CUstream stream, DriverCall call);

// For a query or a wait, which adds no work: `call` gets each stream that holds some of this one's, until one fails.
CUresult observe(CUstream stream, FunctionRef<CUresult(CUstream)> call);

// For a call that follows, or that everything follows, in a whole context. Null is the current one.
CUresult in_context(CUcontext context, DriverCall call);

void attributes_changed(CUstream stream);
void forget(CUstream stream);
void forget_all_in(CUcontext context);

}  // namespace tranche::guest::streams
