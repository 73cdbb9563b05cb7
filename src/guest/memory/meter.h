// Measures the memory that the driver takes for itself. No call says what a context, a module or a kernel's stack
// costs, and the card's free memory moves with the neighbours; NVML's figure for this process is exact.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::meter {

// Brings the account up to date. Where NVML cannot see this process, the estimates stand.
void measure(unsigned gpu);

// The driver can grow at any launch, and a measurement costs about half as much as an allocation.
inline constexpr std::uint64_t kMaxAgeNs = 50'000'000;

// Measures, unless a measurement younger than `max_age_ns` is still good.
void measure_if_older(unsigned gpu, std::uint64_t max_age_ns);

// The driver may have grown: the last measurement is no longer good.
void invalidate(unsigned gpu);

// The same, and measures at once. If another thread spoils that reading, the next allocation takes one.
void measure_growth(unsigned gpu);

}  // namespace tranche::guest::meter
