#pragma once

#include <vector>

#include "device/nvml.h"

namespace tranche::telemetry {

// Fills in how busy each card is. It is measured when asked for, so that an idle daemon does nothing.
void measure_activity(const device::Nvml& nvml, std::vector<model::GpuReport>& reports);

}  // namespace tranche::telemetry
