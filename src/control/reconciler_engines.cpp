// The reconciler's part in engines.
#include <algorithm>

#include "base/text.h"
#include "control/reconciler.h"
#include "policy/confinement.h"

namespace tranche::control {

using model::Severity;

constexpr Duration kBetweenBoostEvents = 10s;

void Reconciler::tend_engine(LivePartition& live) {
  if (live.partition.spec.engine) engage(live);
  if (!live.engine || live.partition.status.state == model::State::kStopping) return;
  const bool was_ready = live.engine->ready();
  live.engine->tend(!live.suspension.awake());
  if (live.partition.spec.serving && live.engine->ready() != was_ready) tell_gateway_();
  if (live.engine->forget_if_removed()) live.engine.reset();
}

void Reconciler::engage(LivePartition& live) {
  if (live.engine) return;
  const auto tell = [this, &live](Severity severity, const std::string& reason, const std::string& message) {
    record(live, severity, reason, message);
  };
  const auto prepare = [this](const model::Partition& order) {
    const auto with_limit = [&] { driver_limits_.prepare_for_engine(order.uid); };
    if (driver_limits_.covers(order) && try_driver_limit(order, with_limit)) return true;
    if (policy::needs_device_cgroup(order.spec)) driver_limits_.prepare_without_limit(order.uid);
    return false;
  };
  live.engine.emplace(live.partition, Engine::Host{.machine = machine_,
                                                   .ports = ports_,
                                                   .leases = leases_,
                                                   .wake = [this, uid = live.partition.uid] { tend_soon(uid); },
                                                   .record = tell,
                                                   .obstacle = [this, &live] { return obstacle_to_start(live); },
                                                   .launch_spec = [this, &live] { return launch_spec(live); },
                                                   .stopper = [this, &live] { return stopper(live); },
                                                   .prepare_cgroup = prepare});
}

void Reconciler::retire(LivePartition& live, const model::Partition& retired) {
  record(live, Severity::kNormal, "Replacing",
         text("its engine serves on as \"{}\" until the changed one is ready", retired.name));
  live.partition.name = retired.name;
  live.partition.spec.serving = retired.spec.serving;
  live.partition.generation = retired.generation;
  live.partition.status.lifetime = retired.status.lifetime;
  keep_copy(live);
}

// Not in tend(), which also runs while a new daemon has yet to adopt the successor.
void Reconciler::follow_successor(LivePartition& live) {
  const std::optional<std::string>& name = live.partition.status.lifetime.successor;
  if (!name || live.partition.status.state == model::State::kStopping) return;
  // Only an engine that is ready gets a successor.
  const auto was_succeeded = [&](const LivePartition& other) {
    return other.partition.status.lifetime.successor == name &&
           other.partition.status.created > live.partition.status.created;
  };
  const model::Partition* successor = roster_.record(*name);
  const LivePartition* placed = roster_.named(*name);
  if (successor == nullptr || !successor->spec.engine || successor->tenant != live.partition.tenant) {
    stop(live, Severity::kNormal, "Replaced", "the engine that was to replace it has gone");
  } else if ((placed != nullptr && placed->engine && placed->engine->ready()) ||
             std::ranges::any_of(roster_.all(), was_succeeded)) {
    stop(live, Severity::kNormal, "Replaced", text("draining, since the engine of \"{}\" is ready", *name));
  }
}

void Reconciler::tell_of_boost(LivePartition& live) {
  if ((!live.partition.spec.serving && live.told_boost_sms == 0) || Clock::now() < live.boost_quiet_until) return;
  unsigned sms = 0;
  for (const host::GpuStanding& standing : arbiter_.standing(*live.directory)) sms += standing.boost_sms;
  const unsigned before = std::exchange(live.told_boost_sms, sms);
  if (sms == before) return;
  live.boost_quiet_until = Clock::now() + kBetweenBoostEvents;
  if (sms > before) {
    record(live, Severity::kNormal, "Boosted",
           text("it has missed its TPOT target, and now keeps {} SMs from lower priorities", sms));
  } else {
    record(live, Severity::kNormal, "BoostEased",
           text("it lends {} SMs to lower priorities again, and keeps {} from them", before - sms, sms));
  }
}

}  // namespace tranche::control
