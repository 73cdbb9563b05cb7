// Memory at addresses that the host can follow: pinned, registered and managed.
#pragma once

#include "sim/cuda/address_space.h"

namespace tranche::sim {

// Notes that part of a managed region now lives on that card, or on kHost.
void migrate(Region& region, size_t offset, size_t size, int gpu);

}  // namespace tranche::sim
