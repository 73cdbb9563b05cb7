// The beginning and end of contexts: charges for them, and undoes all that the guest built on one when it goes.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::lifetime {

CUresult retain_primary(CUcontext* context, CUdevice device);
CUresult release_primary(CUdevice device, DriverCall call);
CUresult reset_primary(CUdevice device, DriverCall call);

// Only the primary context's kernels can be fenced, so where a fence is in force or to be expected this hands
// out that one.
CUresult create(CUcontext* context, CUdevice device, DriverCall call);
CUresult destroy(CUcontext context, DriverCall call);

CUresult create_green(CUgreenCtx* green, CUdevice device, DriverCall call);
CUresult destroy_green(CUgreenCtx green, DriverCall call);

}  // namespace tranche::guest::lifetime
