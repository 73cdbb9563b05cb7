#pragma once

#include <vector>

#include "control/control.h"

namespace tranche::control {

// What works on this machine and what does not, found by trying it. For `tranche doctor`.
std::vector<model::Check> run_checks(Control& control, const Machine& machine);

}  // namespace tranche::control
