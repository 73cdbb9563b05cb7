// The roster's part in surveys: whose each process on a card is, and what that leaves for admission.
#include <algorithm>

#include "base/text.h"
#include "control/roster.h"
#include "policy/books.h"

namespace tranche::control {
namespace {

// Finds the partition that a process belongs to.
class Owners {
 public:
  explicit Owners(const std::list<LivePartition>& partitions) : partitions_(partitions) {
    for (const LivePartition& live : partitions) {
      for (const host::Attendee& attendee : live.attendance.attendees) by_slot_[attendee.pid] = &live;
    }
  }

  const LivePartition* by_slot(pid_t pid) const {
    const auto found = by_slot_.find(pid);
    return found != by_slot_.end() ? found->second : nullptr;
  }

  const LivePartition* by_descent(const host::Lineage& lineage) {
    // The seats are on disk, and are read only when some process has no slot.
    if (by_seat_.empty()) {
      for (const LivePartition& live : partitions_) {
        for (const host::Seat& seat : live.keepers.seats()) by_seat_[seat.keeper] = by_seat_[seat.command] = &live;
      }
    }
    for (const ProcessId ancestor : lineage.ancestry) {
      if (const auto found = by_seat_.find(ancestor); found != by_seat_.end()) return found->second;
    }
    const auto named = std::ranges::find_if(
        partitions_, [&](const LivePartition& live) { return live.directory->path() == lineage.directory; });
    return named != partitions_.end() ? &*named : nullptr;
  }

 private:
  const std::list<LivePartition>& partitions_;
  std::map<pid_t, const LivePartition*> by_slot_;
  std::map<ProcessId, const LivePartition*> by_seat_;
};

policy::Resident resident(const LivePartition& live, std::size_t gpu, const std::vector<host::Presence>& presences) {
  const model::PartitionStatus& status = live.partition.status;
  std::uint64_t listed_bytes = 0;
  for (const host::Presence& presence : presences) {
    if (presence.gpu == status.gpus[gpu].index) listed_bytes += presence.use.bytes;
  }
  const model::Placement& placement = status.gpus[gpu];
  policy::Resident resident = policy::resident_of(live.partition, placement);
  // The ledger knows of managed memory, which NVML gives to no process.
  resident.held_bytes = std::max(listed_bytes, live.charges(gpu).used_bytes);
  resident.contexts = live.contexts_on_each_gpu();
  if (gpu < live.promised_bytes.size())
    resident.reserved_bytes = std::max(resident.reserved_bytes, live.promised_bytes[gpu]);
  resident.asleep = live.suspension.presence() == policy::memory::Presence::kAway;
  // One that waits to wake goes before any newcomer.
  const std::optional<policy::memory::Wish>& wish = live.vigil.wish();
  if (resident.asleep && (!wish || !wish->is_urgent())) {
    resident.reserved_bytes = std::min(resident.held_bytes, resident.limit_bytes);
  }
  if (!resident.asleep && live.may_sleep() && live.vigil.idle_since(Clock::now())) {
    resident.reserved_asleep_bytes =
        std::min(resident.reserved_bytes, resident.contexts * placement.traits.layout.context_bytes());
  }
  return resident;
}

// So that it does not pass for an outsider's in its instance.
void discount(policy::Card& card, const model::GpuProcess& use) {
  if (!card.mig) return;
  for (model::GpuInstance& instance : card.mig->instances) {
    if (instance.id == use.instance) instance.used_bytes = minus(instance.used_bytes, use.bytes);
  }
}

}  // namespace

const std::vector<host::Presence>& Attribution::presences_of(const LivePartition& live) const {
  static const std::vector<host::Presence> kNone;
  const auto found = presences.find(&live);
  return found != presences.end() ? found->second : kNone;
}

Attribution Roster::attribute(const std::vector<host::CardCensus>& survey) const {
  Attribution result;
  Owners owners(partitions_);
  for (const model::Gpu& gpu : gpus_) {
    const host::CardCensus& census = survey[gpu.index];
    policy::Card& card = result.cards.emplace_back(policy::Card{gpu, census.used_bytes.value_or(0)});
    card.mig = census.mig;
    if (census.traits) {
      card.gpu.layout = census.traits->layout;
      card.gpu.can_swap = census.traits->can_swap;
      if (card.gpu.layout.sms == 0)
        card.gpu.obstacle = "CUDA does not see it since it left MIG mode; restart the daemon";
    }
    card.set_aside_bytes = reserves_[gpu.index];
    card.mps_multi_user = mps_multi_user_;
    std::ranges::copy_if(pools_, std::back_inserter(card.pools),
                         [&](const model::Pool& pool) { return pool.gpu == gpu.index; });
    if (!census.used_bytes && gpu.obstacle.empty()) card.gpu.obstacle = "it does not answer; check it with nvidia-smi";
    if (!failures_[gpu.index].empty()) card.gpu.obstacle = failures_[gpu.index];
    for (const auto& [use, process, lineage] : census.sightings) {
      if (const LivePartition* attached = owners.by_slot(use.pid)) {
        result.presences[attached].push_back({process, use, gpu.index, true});
      } else if (lineage->service) {
        card.service_bytes += use.bytes;
        discount(card, use);
      } else if (const LivePartition* owner = owners.by_descent(*lineage)) {
        result.presences[owner].push_back({process, use, gpu.index, false});
      } else if (!alive(process.id)) {
        card.used_bytes = minus(card.used_bytes, use.bytes);
        discount(card, use);
      } else if (use.bytes > 0) {
        card.outsiders.push_back({text("process {} {}", use.pid, quote(process.name)), use.bytes, use.instance});
      }
    }
  }
  return result;
}

std::vector<policy::Card> Roster::cards(Attribution attribution) const {
  for (const LivePartition& live : partitions_) {
    const std::vector<model::Placement>& placements = live.partition.status.gpus;
    for (std::size_t gpu = 0; gpu < placements.size(); ++gpu) {
      policy::Card& card = attribution.cards[placements[gpu].index];
      card.residents.push_back(resident(live, gpu, attribution.presences_of(live)));
    }
  }
  return std::move(attribution.cards);
}

}  // namespace tranche::control
