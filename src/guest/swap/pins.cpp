#include "guest/swap/pins.h"

#include <algorithm>
#include <utility>

#include "guest/link/driver.h"

namespace tranche::guest::swap {

// Unpinning fails only in a context that will never copy again.
void Pins::aim_at(size_t bytes) {
  if (std::exchange(wanted_bytes_, bytes) == bytes) return;
  const size_t kept_bytes = std::min(bytes, range_.size()) / kSliceBytes * kSliceBytes;
  if (kept_bytes == range_.size()) return;
  const ContextScope scope(context_);
  for (size_t at = kept_bytes; at < range_.size(); at += kSliceBytes) cuda.cuMemHostUnregister(range_.data() + at);
  range_ = range_.first(kept_bytes);
}

bool Pins::grow(std::byte* start, CUcontext context) {
  const size_t bytes = std::min(kSliceBytes, wanted_bytes_ - range_.size());
  if (bytes == 0) return false;
  if (range_.empty()) context_ = context;
  const ContextScope scope(context_);
  if (scope.result() != CUDA_SUCCESS ||
      cuda.cuMemHostRegister_v2(start + range_.size(), bytes, CU_MEMHOSTREGISTER_PORTABLE) != CUDA_SUCCESS) {
    return false;
  }
  range_ = {start, range_.size() + bytes};
  return true;
}

void Pins::forget(CUcontext ended) {
  if (ended == context_) range_ = {};
}

}  // namespace tranche::guest::swap
