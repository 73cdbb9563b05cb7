#include "control/events.h"

#include "base/log.h"

namespace tranche::control {

using model::Severity;

void record_event(store::Store& store, model::Event event) {
  event.time = timestamp();
  log_line(text("{} {}: {}", event.reason, event.partition.empty() ? "-" : event.partition, event.message));
  store.record(event);
}

model::Event event_of(const model::Partition& partition, Severity severity, const std::string& reason,
                      const std::string& message) {
  return {0, "", severity, reason, partition.name, partition.uid, partition.tenant, message};
}

model::Event admission_of(const model::Partition& partition) {
  std::vector<std::string> parts;
  for (const model::Placement& placement : partition.status.gpus) {
    parts.push_back(text("{} of GPU {}", approximate(placement.memory_limit_bytes), placement.index));
  }
  return event_of(partition, Severity::kNormal, "Admitted",
                  text("{}, under {}", join(parts, " and "), word(partition.status.isolation)));
}

}  // namespace tranche::control
