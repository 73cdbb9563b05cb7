// Which GPUs the driver shows this process, and which of the partition's GPUs each of them is.
#pragma once

#include <optional>

#include "guest/link/support.h"

namespace tranche::guest::devices {

// Calls cuInit with only the partition's GPUs visible. The program's CUDA_VISIBLE_DEVICES selects among those, by
// their numbers in the partition or by UUID, and reads the same afterwards.
CUresult initialise_driver(DriverCall init);

// Matches the devices of an initialised driver with the grant.
CUresult identify();

// A device's index in the grant and the ledger. There is none for a device that the partition was not granted.
std::optional<unsigned> gpu_of(CUdevice device);

}  // namespace tranche::guest::devices
