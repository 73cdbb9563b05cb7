// Virtual memory management: physical allocations, reserved addresses, and the mappings between them.
#pragma once

#include "sim/cuda/address_space.h"

namespace tranche::sim {

// The properties of the allocation behind a mapped region.
const CUmemAllocationProp& properties_of(const Region& region);

}  // namespace tranche::sim
