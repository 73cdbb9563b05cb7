#include "control/live_partition.h"

#include <algorithm>

namespace tranche::control {

LivePartition::LivePartition(model::Partition admitted, const std::string& path)
    : partition(std::move(admitted)),
      directory(std::make_shared<host::PartitionDirectory>(path, partition.status.gpus.size())),
      keepers(path),
      attendance{.used_bytes = std::vector<std::uint64_t>(partition.status.gpus.size())},
      auditors(partition.status.gpus.size()) {}

bool LivePartition::is_elastic() const {
  return partition.spec.suspend_after || std::ranges::any_of(partition.status.gpus, [](const model::Placement& part) {
           return part.memory_request_bytes < part.memory_limit_bytes;
         });
}

bool LivePartition::may_sleep() const {
  return partition.spec.suspend_after && partition.status.state == model::State::kRunning && cards_can_swap &&
         !attendance.dated && !(engine && (engine->is_starting() || engine->is_due()));
}

unsigned LivePartition::contexts_on_each_gpu() const {
  const std::size_t gpus = partition.status.gpus.size();
  if (gpus == 0) return 0;
  std::size_t contexts = gpus - 1;
  for (const host::Attendee& attendee : attendance.attendees) contexts += attendee.contexts;
  // A process's first is believed, and others as far as its limit and the card have their memory.
  std::uint64_t most = attendance.attendees.size();
  for (std::size_t gpu = 0; gpu < gpus; ++gpu) {
    const std::optional<host::Evidence>& evidence = auditors[gpu].evidence();
    const model::Placement& placement = partition.status.gpus[gpu];
    const std::uint64_t bytes = std::min(host::most_held_on(placement), evidence ? evidence->most_bytes : UINT64_MAX);
    const std::uint64_t each = placement.traits.layout.context_bytes();
    most = std::max(most, each > 0 ? bytes / each : UINT64_MAX);
  }
  return static_cast<unsigned>(std::min(contexts / gpus, most));
}

host::Charges LivePartition::charges(unsigned gpu) const {
  const model::Placement& placement = partition.status.gpus[gpu];
  const host::Bounds bounds{.request_bytes = placement.memory_request_bytes,
                            .limit_bytes = std::max(placement.memory_limit_bytes, placement.memory_tolerated_bytes),
                            .may_have_moved = !suspension.awake(),
                            .damaged = attendance.damaged};
  host::Charges believed = auditors[gpu].believed(directory->memory().charges(gpu), bounds);
  // A process that passed for one without a context would keep all that it has borrowed.
  const std::size_t processes = attendance.attendees.size();
  if (const auto& evidence = auditors[gpu].evidence(); evidence && processes > 0 && evidence->processes >= processes)
    believed.starting_bytes = std::min(believed.starting_bytes, processes * placement.traits.layout.context_bytes());
  return believed;
}

void LivePartition::audit(const std::vector<host::CardCensus>& survey, const std::vector<host::Presence>& presences) {
  const bool moving = !suspension.awake() && suspension.presence() != policy::memory::Presence::kAway;
  for (unsigned gpu = 0; gpu < auditors.size(); ++gpu) {
    const unsigned index = partition.status.gpus[gpu].index;
    host::Evidence evidence;
    for (const host::Presence& presence : presences) {
      if (presence.gpu != index) continue;
      evidence.listed_bytes += presence.use.bytes;
      evidence.processes += presence.use.has_context ? 1 : 0;
    }
    // What is listed under the MPS server may be its clients'.
    std::uint64_t unexplained = survey[index].used_bytes.value_or(0);
    for (const host::Sighting& sighting : survey[index].sightings)
      unexplained = minus(unexplained, sighting.lineage->service ? 0 : sighting.use.bytes);
    evidence.most_bytes = evidence.listed_bytes + unexplained;
    auditors[gpu].review(directory->memory().charges(gpu),
                         survey[index].used_bytes ? std::optional(evidence) : std::nullopt, moving, Clock::now());
  }
}

}  // namespace tranche::control
