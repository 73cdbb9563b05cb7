// Decides whether a request fits under the cap, and does what a full card would do before it says no.
#pragma once

#include "guest/memory/account.h"

namespace tranche::guest::budget {

// Reserves `bytes`, runs `call` and commits them if it succeeds.
CUresult charge(unsigned gpu, account::Kind kind, std::uint64_t bytes, DriverCall call);

// The same for a caller that has another way out: it returns nothing, and counts no refusal, if there is no room.
std::optional<CUresult> try_charge(unsigned gpu, account::Kind kind, std::uint64_t bytes, DriverCall call);

// For memory whose size shows only afterwards. Reserves `estimate`, runs `call`, measures, and if the call took the
// partition over its cap, runs `undo` and refuses.
CUresult charge_measured(unsigned gpu, std::uint64_t estimate, DriverCall call, FunctionRef<void()> undo);

// For memory that the driver takes in passing and cannot give back, such as a lazily loaded kernel. Such calls may
// take the partition a little over its cap, and are refused from there on.
CUresult charge_later(unsigned gpu, DriverCall call);

// Gets back what is charged but not needed: dead processes' memory, and what pools have spare.
void reclaim(unsigned gpu);

// Counts a refusal and returns the driver's own error for it.
CUresult refuse();

// Over its cap by more than the calls of charge_later() may take it, once it has `more_bytes`.
bool far_over_limit(unsigned gpu, std::uint64_t more_bytes = 0);

}  // namespace tranche::guest::budget
