// The first part of some host pages, pinned a slice at a time. The driver holds up the process's other calls meanwhile,
// and waits for its work to unpin, so both are for a process that is drained.
#pragma once

#include <span>

#include "guest/link/support.h"
#include "guest/swap/host_pages.h"

namespace tranche::guest::swap {

class Pins {
 public:
  // No transfer may span two slices. Smaller ones pin more slowly, and a resume may have to wait for one.
  static constexpr size_t kSliceBytes = 64 * kMiB;

  std::span<std::byte> range() const { return range_; }

  // False if nothing is left, or the driver refuses. Every context can use them, but they end with the first one given.
  bool grow(const HostPages& pages, CUcontext context);
  void release();
  void forget(CUcontext ended);

 private:
  CUcontext context_ = nullptr;
  std::span<std::byte> range_;
};

}  // namespace tranche::guest::swap
