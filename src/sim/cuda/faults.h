// Injected faults.
#pragma once

namespace tranche::sim {

// Applies TRANCHE_SIM_FAULTS, unless tranche_sim_inject has been called. Throws std::runtime_error.
void inject_faults_from_environment();
// Comes first in every call that allocates device memory, because it may let go of the driver's lock.
void suffer_allocation_faults();

}  // namespace tranche::sim
