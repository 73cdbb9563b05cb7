// The allocator behind cuMemAlloc, arrays and modules' variables.
#pragma once

#include "sim/cuda/address_space.h"

namespace tranche::sim {

// Small allocations share pages; any other takes whole pages of its own.
CUdeviceptr allocate(Context& context, size_t bytes, Region::Kind kind);

}  // namespace tranche::sim
