// Where on a card each partition's request and limit lie. This depends on who is there, and not on who is active.
#pragma once

#include "policy/compute/contender.h"

namespace tranche::policy {

// Here an empty set of units is empty, and not the whole card.
struct Seat {
  model::Fence own = 0;   // its request
  model::Fence home = 0;  // under a limit, `own` and the unrequested units that it turns to first
  unsigned most_sms = 0;
};

constexpr model::Fence unit_bit(unsigned unit) { return model::Fence{1} << unit; }
inline model::Fence all_units(const model::SmLayout& layout) { return ~(~model::Fence{0} << layout.units()); }

// The most SMs that a fence can have within `share` of the card, and at least one group.
unsigned round_to_sms(Share share, const model::SmLayout& layout);

// Requests are rounded to the nearest sizes that fit the card together, and overlap only if there are more of them than
// units. Homes lie off other partitions' requests. They are disjoint while the limits and the other requests add up to
// no more than the card, if need be by rounding further down. A contender that takes turns has no seat.
std::vector<Seat> assign_seats(const model::SmLayout& layout, const std::vector<Contender>& contenders);

}  // namespace tranche::policy
