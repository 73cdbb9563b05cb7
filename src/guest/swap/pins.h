// The first part of some host pages, pinned a slice at a time. The driver holds up the process's other calls meanwhile,
// and waits for its work to unpin, so both are for a process that is drained.
#pragma once

#include <cstddef>
#include <span>

#include "guest/link/support.h"

namespace tranche::guest::swap {

class Pins {
 public:
  // No transfer may span two slices. Smaller ones pin more slowly, and a resume may have to wait for one.
  static constexpr size_t kSliceBytes = 64 * kMiB;

  std::span<std::byte> range() const { return range_; }

  // Sets how much grow() pins, and unpins what does not suit that.
  void aim_at(size_t bytes);
  // False if nothing is left, or the driver refuses. Every context can use the pins, but they end with that of the call
  // which made the first.
  bool grow(std::byte* start, CUcontext context);
  void forget(CUcontext ended);

 private:
  CUcontext context_ = nullptr;
  std::span<std::byte> range_;
  size_t wanted_bytes_ = 0;
};

}  // namespace tranche::guest::swap
