#pragma once

namespace tranche::guest::hooks {

// The hook for an address in the driver or NVML, or else that address.
void* substitute(void* address);

}  // namespace tranche::guest::hooks
