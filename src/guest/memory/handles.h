// The program's own use of virtual memory management. Physical memory is charged from cuMemCreate until its last
// reference is released and its last mapping is gone, in whichever order.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::handles {

using Handle = CUmemGenericAllocationHandle;

CUresult create(Handle* handle, size_t bytes, const CUmemAllocationProp* properties, DriverCall call);
CUresult retain(Handle* handle, DriverCall call);
CUresult release(Handle handle, DriverCall call);
CUresult map(CUdeviceptr address, Handle handle, DriverCall call);
CUresult unmap(CUdeviceptr address, size_t bytes, DriverCall call);

}  // namespace tranche::guest::handles
