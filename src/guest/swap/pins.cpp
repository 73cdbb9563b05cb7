#include "guest/swap/pins.h"

#include <algorithm>

#include "guest/link/driver.h"

namespace tranche::guest::swap {

bool Pins::grow(const HostPages& pages, CUcontext context) {
  const size_t bytes = std::min(kSliceBytes, pages.size() - range_.size());
  if (bytes == 0) return false;
  if (range_.empty()) context_ = context;
  const ContextScope scope(context_);
  if (scope.result() != CUDA_SUCCESS ||
      cuda.cuMemHostRegister_v2(pages.data() + range_.size(), bytes, CU_MEMHOSTREGISTER_PORTABLE) != CUDA_SUCCESS) {
    return false;
  }
  range_ = {pages.data(), range_.size() + bytes};
  return true;
}

// It fails only in a context that will never copy again.
void Pins::release() {
  if (range_.empty()) return;
  const ContextScope scope(context_);
  for (size_t at = 0; at < range_.size(); at += kSliceBytes) cuda.cuMemHostUnregister(range_.data() + at);
  range_ = {};
}

void Pins::forget(CUcontext ended) {
  if (ended == context_) range_ = {};
}

}  // namespace tranche::guest::swap
