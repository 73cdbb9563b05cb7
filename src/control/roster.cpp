#include "control/roster.h"

#include <algorithm>

#include "base/text.h"
#include "policy/books.h"

namespace tranche::control {
namespace {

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
  status.pinned_bytes = live.attendance.pinned_bytes;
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
