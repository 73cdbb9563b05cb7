#pragma once

#include <string>

#include "store/store.h"

namespace tranche::control {

// Gives it its time, and puts it into the daemon's log too.
void record_event(store::Store& store, model::Event event);

model::Event event_of(const model::Partition& partition, model::Severity severity, const std::string& reason,
                      const std::string& message);
model::Event admission_of(const model::Partition& partition);

}  // namespace tranche::control
