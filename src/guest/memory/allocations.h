// Plain, pitched, managed and array allocations. The heap serves the first two where it can; the rest are the
// driver's, and are only counted.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::allocations {

CUresult plain(CUdeviceptr* address, size_t bytes);
CUresult pitched(CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned element_bytes);
CUresult managed(CUdeviceptr* address, size_t bytes, DriverCall call);

// `handle` is read after the call.
CUresult array(FunctionRef<const void*()> handle, const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels,
               DriverCall call);
CUresult destroy_array(const void* handle, DriverCall call);

// An address that the guest never recorded goes to the driver and changes no counter.
CUresult free(CUdeviceptr address, DriverCall call);
CUresult free_async(CUdeviceptr address, CUstream stream, DriverCall call);

// The driver has freed everything that it allocated for this context.
void forget_all_of(CUcontext root, unsigned gpu);

}  // namespace tranche::guest::allocations
