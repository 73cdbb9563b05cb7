// The reconciler's part when a card or an MPS server fails.
#include <algorithm>

#include "base/error.h"
#include "control/events.h"
#include "control/reconciler.h"
#include "policy/confinement.h"

namespace tranche::control {
namespace {

using model::Severity;

// At most. Their work on the GPU is lost, and their neighbours cannot start again until they have gone.
constexpr Duration kGraceAfterFault = 5s;

}  // namespace

Sentry::Reports Reconciler::reports() {
  const auto xid = [this](unsigned gpu, const std::string& what) {
    record_event(store_,
                 {.severity = Severity::kWarning, .reason = "Xid", .message = text("GPU {} had {}", gpu, what)});
  };
  return {xid,
          [this](unsigned gpu, const std::string& failure) { worker_.post([=, this] { judge_card(gpu, failure); }); },
          [this](const std::vector<pid_t>& clients) { worker_.post([=, this] { end_faulted(clients); }); }};
}

void Reconciler::judge_card(unsigned gpu, const std::string& failure) {
  roster_.set_failure(gpu, failure);
  if (failure.empty()) {
    return record_event(store_, {.reason = "GpuRecovered", .message = text("GPU {} takes partitions again", gpu)});
  }
  record_event(store_, {.severity = Severity::kWarning,
                        .reason = "GpuWithdrawn",
                        .message = text("GPU {} takes no partitions until it has recovered: {}", gpu, failure)});
  for (LivePartition& live : roster_.all()) evacuate(live);
}

// A declared partition goes back into the queue, and so moves to another card if there is room on one.
void Reconciler::evacuate(LivePartition& live) {
  for (const model::Placement& placement : live.partition.status.gpus) {
    const std::string& failure = roster_.failure(placement.index);
    if (failure.empty()) continue;
    if (live.engine) live.engine->hurry();
    stop(live, Severity::kWarning, "GpuFailed",
         text("stopping the partition: GPU {} is withdrawn, since {}", placement.index, failure), kGraceAfterFault);
  }
}

// Someone else can change an idle card's mode or instances. One survey proves nothing, since it may be older than the
// partition.
void Reconciler::watch_device(LivePartition& live, const std::vector<host::CardCensus>& survey) {
  const auto is_gone = [&](const model::Placement& placement) {
    const std::optional<model::MigCard>& mig = survey[placement.index].mig;
    return mig && (placement.instance ? !mig->has(placement.instance->uuid) : mig->enabled);
  };
  const bool missed = std::ranges::any_of(live.partition.status.gpus, is_gone);
  if (!std::exchange(live.device_was_missed, missed) || !missed) return;
  if (live.engine) live.engine->hurry();
  stop(live, Severity::kWarning, "DeviceGone",
       live.partition.status.gpus.front().instance ? "stopping the partition: its MIG instance no longer exists"
                                                   : "stopping the partition: its GPU has been put in MIG mode",
       kGraceAfterFault);
}

void Reconciler::end_faulted(const std::vector<pid_t>& clients) {
  std::erase_if(faulted_clients_, [](ProcessId client) { return !alive(client); });
  std::map<pid_t, ProcessId> fresh;
  for (const pid_t pid : clients) {
    const auto process = find_process(pid);
    if (process && faulted_clients_.insert(process->id).second) fresh[pid] = process->id;
  }
  if (fresh.empty()) return;

  const Duration grace = std::min(stop_grace_, kGraceAfterFault);
  std::vector<std::string> hit;
  for (LivePartition& live : roster_.all()) {
    std::vector<ProcessId> own;
    for (const pid_t pid : live.directory->attached()) {
      if (const auto client = fresh.extract(pid)) own.push_back(client.mapped());
    }
    if (own.empty()) continue;
    hit.push_back(quote(live.partition.name));
    record(
        live, Severity::kWarning, "MpsFault",
        text("ending {} of its processes: a GPU fault, its own or a neighbour's, has spread through their MPS server",
             own.size()));
    // A faulted server has no work left to protect, and may not answer a request to detach.
    const host::Stopper stopper(live.directory, nullptr);
    const bool engine_was_hit =
        live.engine && std::ranges::any_of(own, [&](ProcessId client) { return live.engine->has_process(client); });
    if (engine_was_hit) live.engine->interrupt("was hit by a GPU fault that spread through MPS", stopper, grace);
    stop_processes(stopper, std::move(own), grace);
  }
  std::vector<std::string> strangers;
  strangers.reserve(fresh.size());
  for (const auto& [pid, process] : fresh) strangers.push_back(std::to_string(pid));
  std::string message = "a GPU fault has spread through an MPS server, which serves again once its clients have ended";
  if (!hit.empty()) message += text("; it hit {}", join(hit, ", "));
  if (!strangers.empty()) message += text("; end the processes {}, which are in no partition", join(strangers, ", "));
  record_event(store_, {.severity = Severity::kWarning, .reason = "MpsFault", .message = message});
}

void Reconciler::revive_mps(MpsService& mps) {
  MpsWatch& watch = mps_watches_[&mps];
  if (std::exchange(watch.reviving, true)) return;
  mps_worker_.post([this, &mps, &watch] {
    worker_.post([this, &watch, obstacle = mps.ensure()] {
      watch.reviving = false;
      // A new MPS daemon's SM partitions have new ids.
      for (const LivePartition& live : roster_.all()) {
        if (obstacle.empty() && live.partition.spec.mps_pool) sync_device(live);
      }
      if (std::exchange(watch.obstacle, obstacle) == obstacle && !obstacle.empty()) return;
      record_event(store_, {.severity = Severity::kWarning,
                            .reason = obstacle.empty() ? "MpsRestarted" : "MpsDown",
                            .message = obstacle.empty() ? "the MPS control daemon had ended, and was started again"
                                                        : "the MPS control daemon has ended, and " + obstacle});
    });
  });
}

std::string Reconciler::obstacle_to_confinement(const LivePartition& live) {
  if (!policy::needs_device_cgroup(live.partition.spec)) return {};
  return policy::account_objection(live.partition,
                                   {roster_.every_record(), roster_.tenants(), machine_.account().name});
}

// A client that finds no MPS server runs without one, and so without its fence.
std::string Reconciler::obstacle_to_start(const LivePartition& live) {
  if (!live.suspension.awake()) return "its partition is suspended";
  if (std::string why = obstacle_to_confinement(live); !why.empty()) return why;
  if (!live.partition.status.under_mps()) return {};
  const MpsService& mps = mps_of(live);
  if (mps.faulted()) return "its MPS server is recovering from a GPU fault";
  if (!mps.running() || mps_watches_[&mps].reviving) return "its MPS control daemon is not running";
  return mps.reachable() ? "" : "the pipes of its MPS have been deleted, and come back only after `tranche shutdown`";
}

}  // namespace tranche::control
