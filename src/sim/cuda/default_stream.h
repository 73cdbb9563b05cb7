// The copies and fills that take no stream.
#pragma once

#include "sim/cuda/address_space.h"
#include "sim/cuda/capture.h"

namespace tranche::sim {

inline Stream& default_stream() {
  Stream& stream = stream_from(nullptr);
  forbid_capture_of(stream);
  return stream;
}

// Despite their names, these calls return at once if all that they touch is device memory, unless told otherwise.
inline bool needs_waiting(Context& context, CUdeviceptr address) {
  const Region* region = region_at(address);
  return region == nullptr || !region->memory || region->sync_memops ||
         (context.root().flags & CU_CTX_SYNC_MEMOPS) != 0;
}

}  // namespace tranche::sim
