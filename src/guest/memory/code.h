// Calls that make the driver take memory for itself: modules, libraries and per-thread stacks.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::code {

// Undone and refused if it takes the partition over its cap.
CUresult load(DriverCall call, FunctionRef<void()> undo);
CUresult load_lazily(DriverCall call);
CUresult unload(DriverCall call);
CUresult set_limit(int limit, size_t value);

}  // namespace tranche::guest::code
