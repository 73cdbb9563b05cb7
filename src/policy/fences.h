// Which SMs each partition of one card may use.
#pragma once

#include <optional>
#include <vector>

#include "model/gpu.h"

namespace tranche::policy {

struct ComputeDemand {
  Share request;
  std::optional<Share> limit;  // below the whole card
  model::Fence current = 0;
};

// The most SMs that a fence can have within `share` of the card, and at least one group.
unsigned round_to_sms(Share share, const model::SmLayout& layout);

// A fence for each demand with a limit, and none for the others. Demands come oldest first.
//
// While the limits and the unlimited partitions' requests add up to no more than the card, fences are disjoint and
// leave those requests their SMs, if need be by rounding further down. Beyond that each keeps its size, and overlaps
// other fences before it takes SMs that a request needs. A fence stays where it is unless moving does better.
std::vector<model::Fence> assign_fences(const model::SmLayout& layout, const std::vector<ComputeDemand>& demands);

}  // namespace tranche::policy
