// What part of a card's time each active partition has, where they cannot run side by side.
#pragma once

#include "policy/compute/contender.h"

namespace tranche::policy {

// Those that would get less than an even part of this get that part.
inline constexpr Share kTimeForTheRest{625};

// A share for each of `active`, by contender: its request, and of what is left a part by priority and then by weight,
// up to its limit. They add up to more than the card only where the requests leave less than kTimeForTheRest.
std::vector<Share> divide_time(const std::vector<Contender>& contenders, const Company& active);

}  // namespace tranche::policy
