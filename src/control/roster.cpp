#include "control/roster.h"

#include <algorithm>

#include "base/text.h"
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

std::optional<model::EngineStatus> engine_status(const LivePartition& live) {
  if (!live.partition.spec.engine) return std::nullopt;
  return live.engine ? live.engine->status() : model::EngineStatus{};
}

void describe_state(const LivePartition& live, model::PartitionStatus& status) {
  status.engine = engine_status(live);
  if (status.state == model::State::kStopping) return;
  if (status.lifetime.successor) status.reason = text("it serves until \"{}\" is ready", *status.lifetime.successor);
  if (live.engine && status.engine) live.engine->describe(status);
  live.suspension.describe(status, live.attendance.all_moved_bytes());
}

}  // namespace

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
  // A process's first is believed, and others as far as the card has their memory.
  std::uint64_t most = attendance.attendees.size();
  for (std::size_t gpu = 0; gpu < gpus; ++gpu) {
    const std::optional<host::Evidence>& evidence = auditors[gpu].evidence();
    const std::uint64_t each = partition.status.gpus[gpu].traits.layout.context_bytes();
    most = std::max(most, evidence && each > 0 ? evidence->most_bytes / each : UINT64_MAX);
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

LivePartition* Roster::with_uid(const std::string& uid) {
  const auto found = std::ranges::find_if(partitions_, [&](const auto& live) { return live.partition.uid == uid; });
  return found != partitions_.end() ? &*found : nullptr;
}

LivePartition* Roster::named(const std::string& name) {
  const auto found = std::ranges::find_if(partitions_, [&](const auto& live) { return live.partition.name == name; });
  return found != partitions_.end() ? &*found : nullptr;
}

model::Partition Roster::report(const LivePartition& live) const {
  model::Partition partition = live.partition;
  model::PartitionStatus& status = partition.status;
  status.processes = live.attendance.attendees.size();
  status.refusals = live.attendance.refusals;
  status.swaps = live.suspension.suspends();
  status.unfenced_launches = live.attendance.unfenced_launches;
  const host::Pulse pulse = live.directory->compute().pulse(Clock::now());
  status.active = pulse.working;
  status.throttled_seconds = static_cast<double>(pulse.throttled_ns) / 1e9;
  const std::vector<host::GpuStanding> standings = arbiter_.standing(*live.directory);
  for (unsigned gpu = 0; gpu < status.gpus.size(); ++gpu) {
    model::Placement& placement = status.gpus[gpu];
    placement.memory_borrowed_bytes = minus(placement.memory_used_bytes, placement.memory_request_bytes);
    placement.fence = live.directory->compute().fence(gpu);
    const auto& layout = placement.traits.layout;
    if (placement.fence != 0) placement.sms = layout.sms_in(placement.fence);
    if (gpu >= standings.size()) continue;
    placement.requested_sms = standings[gpu].requested_sms;
    placement.boost_sms = standings[gpu].boost_sms;
    placement.lent_sms = standings[gpu].lent_sms;
    const model::Fence borrowed = standings[gpu].borrowed;
    placement.borrowed_sms = layout.sms_in(placement.fence != 0 ? borrowed & placement.fence : borrowed);
    placement.time_share = standings[gpu].time_share;
    if (const std::optional<host::Use>& use = standings[gpu].use) {
      placement.busy_percent = use->busy_percent;
      const auto& part = placement.instance;
      const unsigned sms = part ? part->sms : layout.sms;
      const unsigned card_sms = part ? part->card_sms : placement.pool ? placement.pool->card_sms : sms;
      placement.compute_used_percent = use->compute_percent * (sms < card_sms ? 1.0 * sms / card_sms : 1);
    }
  }
  if (const std::uint64_t excess = status.memory_excess_bytes(); excess > 0 && status.state == model::State::kRunning) {
    status.reason = text("a shrink is pending until it frees {}", approximate(excess));
  }
  describe_state(live, status);
  return partition;
}

std::vector<model::Partition> Roster::reports() const {
  std::vector<model::Partition> all;
  all.reserve(partitions_.size() + queue_.size());
  for (const LivePartition& live : partitions_) all.push_back(report(live));
  all.insert(all.end(), queue_.begin(), queue_.end());
  return all;
}

model::Partition Roster::sample(const LivePartition& live) const {
  model::Partition partition = report(live);
  unsigned gpu = 0;
  for (model::Placement& part : partition.status.gpus) {
    const std::uint64_t most = part.memory_limit_bytes + part.memory_excess_bytes;
    part.memory_peak_bytes =
        std::max(part.memory_held_bytes(), std::min(live.directory->memory().take_peak(gpu++), most));
  }
  return partition;
}

std::vector<model::Partition> Roster::sample_placed() {
  std::vector<model::Partition> all;
  all.reserve(partitions_.size());
  for (const LivePartition& live : partitions_) all.push_back(sample(live));
  return all;
}

void Roster::note_end(const LivePartition& live) {
  constexpr std::size_t kMostEnded = 1000;  // which gather while NVML holds the sampler up
  if (ended_.size() < kMostEnded) ended_.push_back(sample(live));
}

std::vector<model::Partition> Roster::records(const std::function<bool(const model::Partition&)>& wanted) const {
  std::vector<model::Partition> all;
  for (const LivePartition& live : partitions_) {
    if (wanted(live.partition)) all.emplace_back(live.partition).status.engine = engine_status(live);
  }
  all.insert(all.end(), queue_.begin(), queue_.end());
  return all;
}

std::vector<model::Partition> Roster::serving() const {
  std::vector<model::Partition> all;
  for (const LivePartition& live : partitions_) {
    if (live.partition.spec.serving) describe_state(live, all.emplace_back(live.partition).status);
  }
  for (const model::Partition& waiting : queue_) {
    if (waiting.spec.serving) all.push_back(waiting);
  }
  return all;
}

model::Partition* Roster::waiting(const std::string& name) {
  const auto found = std::ranges::find(queue_, name, &model::Partition::name);
  return found != queue_.end() ? &*found : nullptr;
}

const model::Partition* Roster::record(const std::string& name) {
  const LivePartition* live = named(name);
  return live != nullptr ? &live->partition : waiting(name);
}

std::vector<const model::Partition*> Roster::every_record() const {
  std::vector<const model::Partition*> all;
  all.reserve(partitions_.size() + queue_.size());
  for (const LivePartition& live : partitions_) all.push_back(&live.partition);
  for (const model::Partition& waiting : queue_) all.push_back(&waiting);
  return all;
}

std::vector<model::Tenant> Roster::tenants() const {
  std::map<std::string, model::Usage> usages;
  for (const LivePartition& live : partitions_) policy::count(usages[live.partition.tenant], live.partition);
  std::vector<model::Tenant> all = tenants_;
  for (model::Tenant& tenant : all) tenant.usage = usages[tenant.name];
  return all;
}

void Roster::declare(const model::Tenant& tenant) {
  const auto found = std::ranges::find(tenants_, tenant.name, &model::Tenant::name);
  if (found == tenants_.end()) return tenants_.push_back(tenant);
  if (found->source != model::Source::kConfig) *found = tenant;
}

void Roster::forget_tenant(const std::string& name) {
  if (name == model::kDefaultTenant) return declare({name});
  std::erase_if(ended_, [&](const model::Partition& ended) { return ended.tenant == name; });
  std::erase_if(tenants_, [&](const model::Tenant& tenant) { return tenant.name == name; });
}

// A daemon that is only there to shut down may have no configuration, and must still find the pool's MPS daemon.
void Roster::restore_pool(const std::string& name, model::Placement& placement) const {
  const auto pool = std::ranges::find_if(pools_, [&](const model::Pool& one) { return one.spec.name == name; });
  placement.pool = pool != pools_.end() ? *pool : model::Pool{.spec = {name}, .layout = {.sms = placement.sms}};
  placement.traits.layout = placement.pool->layout;
}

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

std::vector<host::Claim> Roster::claims() const {
  std::vector<host::Claim> claims;
  claims.reserve(partitions_.size());
  for (const LivePartition& live : partitions_) {
    const model::PartitionSpec& spec = live.partition.spec;
    const auto tenant = std::ranges::find(tenants_, live.partition.tenant, &model::Tenant::name);
    const bool under_mps = live.partition.status.under_mps();
    policy::Contender contender{.request = spec.requested_compute(),
                                .limit = spec.fenced_compute(),
                                .priority = spec.priority,
                                .weight = tenant != tenants_.end() ? tenant->weight : 1,
                                .control = under_mps ? policy::Control::kFences : policy::Control::kTurns};
    if (const model::Placement& first = live.partition.status.gpus.front(); first.instance || first.pool) {
      contender.request = std::min(first.own_share(contender.request), kWholeShare);
      const Share limit = first.own_share(contender.limit.value_or(kWholeShare));
      contender.limit = contender.limit && limit < kWholeShare ? std::optional(limit) : std::nullopt;
    }
    host::Claim& claim = claims.emplace_back(host::Claim{live.directory, {}, contender, live.partition.uid});
    for (const model::Placement& placement : live.partition.status.gpus) {
      claim.gpus.push_back(placement.compute_domain());
      claim.layouts.push_back(placement.traits.layout);
    }
  }
  return claims;
}

}  // namespace tranche::control
