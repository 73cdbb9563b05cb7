#pragma once

#include "guest/link/support.h"

namespace tranche::guest {

// In a map from start addresses to disjoint things with a size in `bytes`, finds the one that holds `address`.
template <typename Map>
auto find_range(Map& ranges, CUdeviceptr address) {
  auto found = ranges.upper_bound(address);
  if (found == ranges.begin()) return ranges.end();
  --found;
  return address - found->first < found->second.bytes ? found : ranges.end();
}

}  // namespace tranche::guest
