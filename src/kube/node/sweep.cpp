#include "kube/node/sweep.h"

#include <algorithm>

#include "base/log.h"
#include "kube/plan/claims.h"
#include "kube/plan/mps_pod.h"

namespace tranche::kube {
namespace {

using cluster::at;
using cluster::string_at;

constexpr Duration kPauseAfterRefusal = 10s;
constexpr Duration kTimeToDetach = 4s;  // two rounds of the sweep, the chart's stopGrace, and MPS's answer
constexpr Duration kLongestUnprepare = 5min;

const Json* living(const cluster::Objects& pods, const std::string& uid) {
  const auto found = pods.find(uid);
  return found != pods.end() && !has_ended(*found->second) ? found->second.get() : nullptr;
}

void logging_failure(const std::string& subject, const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception& error) {
    log_line(text("{}: {}", subject, error.what()));
  }
}

}  // namespace

void Sweep::run() {
  std::erase_if(releases_, [](const auto& entry) { return entry.second.wait_for(0s) == std::future_status::ready; });
  std::erase_if(held_back_, [](const auto& entry) { return entry.second < Clock::now(); });
  const std::vector<Lodging> lodgings = context_.lodgings.all();
  const std::optional<cluster::Objects> pods = context_.pods.objects();
  if (!pods) return;
  for (const Lodging& lodging : lodgings) logging_failure(lodging.partition.name, [&] { tend(lodging, *pods); });
  std::erase_if(deleted_, [&](const auto& entry) { return !pods->contains(entry.first); });
  restore_claims(*pods);
  relay_warnings(lodgings, *pods);
  renew_mps(*pods);
}

void Sweep::tend(const Lodging& lodging, const cluster::Objects& pods) {
  const Allotment& allotment = lodging.allotment;
  if (releases_.contains(lodging.partition.uid)) return;
  if (const Json* pod = living(pods, allotment.pod_uid))
    return is_about_to_be_killed(lodging, *pod, pods) ? release(lodging) : follow_annotations(lodging, *pod);
  if (allotment.way == Way::kDra) return follow_claim(lodging, pods);
  // Both must agree. A kubelet that has just started lists no pods, and a pod that was deleted by force may still run.
  if (allotment.way == Way::kDevicePlugin && services_.kubelet_holds(lodging)) return;
  const std::optional<Json> pod = context_.api.find(lodging.pod_path());
  if (!pod || cluster::uid_of(*pod) != allotment.pod_uid || has_ended(*pod)) release(lodging);
}

// The kubelet says when a claim's last pod has ended, unless it or the plugin was away. A claim whose pod was deleted
// by force can be allocated again before that, and its next pod then starts in this partition without a call.
void Sweep::follow_claim(Lodging lodging, const cluster::Objects& pods) {
  Allotment& allotment = lodging.allotment;
  const Json claim = context_.api.find(claim_path(lodging.partition.tenant, allotment.source)).value_or(Json());
  const auto devices = present_keys(claim, allotment.devices);
  const Json& users = at(claim, {"status", "reservedFor"});
  if (cluster::uid_of(claim) != allotment.claim_uid || users.empty() || !devices) return release(lodging);
  allotment.devices = *devices;
  for (const Json& user : users) {
    const Json* heir = living(pods, string_at(user, {"uid"}));
    if (heir == nullptr) continue;
    allotment.pod_uid = cluster::uid_of(*heir);
    lodging.partition.spec.pod->name = cluster::name_of(*heir);
    return context_.lodgings.update(lodging, lodging.manifest());
  }
}

void Sweep::follow_annotations(const Lodging& lodging, const Json& pod) {
  const model::Partition& partition = lodging.partition;
  const std::uint64_t share = lodging.allotment.report_above_bytes;
  const auto is_over = [&](const model::Placement& gpu) { return gpu.memory_held_bytes() > share; };
  if (share > 0 && std::ranges::any_of(partition.status.gpus, is_over)) {
    context_.warn(pod, "GpuMemoryOverShare",
                  text("the container {} holds more than its {} of GPU memory, which only reportOnly allows",
                       partition.spec.pod->container, approximate(share)));
  }
  try {
    model::Partition wanted = resized(lodging, pod);
    wanted.account = partition.account;
    if (differences(partition, wanted).empty() || held_back_.contains(partition.uid)) return;
    held_back_[partition.uid] = Clock::now() + kPauseAfterRefusal;
    context_.lodgings.update(lodging, wanted);
    held_back_.erase(partition.uid);
  } catch (const Error& error) {
    if (error.code() == Code::kUnavailable) throw;
    context_.warn(pod, "GpuResizeRefused", error.what());
  }
}

// The kubelet's SIGKILL could hit an MPS client with work in flight, and so its neighbours. A release detaches it
// first.
bool Sweep::is_about_to_be_killed(const Lodging& lodging, const Json& pod, const cluster::Objects& pods) {
  const Json& grace = at(pod, {"metadata", "deletionGracePeriodSeconds"});
  if (!grace.is_number_integer() || !lodging.partition.status.under_mps()) return false;
  const Allotment& allotment = lodging.allotment;
  // By this node's clock, which the API server's timestamp is not.
  const Clock::time_point since = deleted_.try_emplace(allotment.pod_uid, Clock::now()).first->second;
  if (Clock::now() - since <
      std::chrono::seconds(std::min<std::int64_t>(grace.get<std::int64_t>(), INT32_MAX)) - kTimeToDetach)
    return false;
  return allotment.way != Way::kDra || std::ranges::none_of(pods, [&](const auto& other) {
           return other.first != allotment.pod_uid && !has_ended(*other.second) &&
                  uses_claim(*other.second, lodging.partition.tenant, allotment.source);
         });
}

void Sweep::restore_claims(const cluster::Objects& pods) {
  released_claims_.forget_if([&](const ReleasedClaims::Release& one) {
    if (Clock::now() - one.at > kLongestUnprepare) return true;
    if (releases_.contains(one.partition_uid) || !is_needed(pods, one.space, one.claim)) return false;
    bool restored = false;
    logging_failure(one.claim, [&] {
      services_.prepare(context_.api.get(claim_path(one.space, one.claim)));
      restored = true;
    });
    return restored;
  });
}

// On a thread of its own, since its processes may take their grace period.
void Sweep::release(const Lodging& lodging) {
  if (lodging.allotment.way == Way::kDra)
    released_claims_.add({lodging.partition.tenant, lodging.allotment.source, lodging.partition.uid});
  releases_[lodging.partition.uid] = std::async(std::launch::async, [this, lodging] {
    logging_failure(lodging.partition.name, [&] { context_.lodgings.release(lodging); });
  });
}

void Sweep::relay_warnings(const std::vector<Lodging>& lodgings, const cluster::Objects& pods) {
  for (const model::Event& event : context_.daemon.events({}, last_event_)) {
    last_event_ = event.id;
    if (event.severity != model::Severity::kWarning) continue;
    for (const Lodging& lodging : lodgings) {
      const auto pod = pods.find(lodging.allotment.pod_uid);
      if (lodging.partition.uid == event.partition_uid && pod != pods.end())
        context_.warn(*pod->second, event.reason, event.message);
    }
  }
}

// Its DaemonSet replaces a pod only once that is deleted, since the end of an MPS server is that of its clients.
void Sweep::renew_mps(const cluster::Objects& pods) {
  const std::string& space = context_.site.own_namespace;
  const Json* pod = outdated_mps_pod(pods, space, context_.site.mps_revision);
  if (pod == nullptr) return context_.lodgings.open_mps();
  if (!context_.lodgings.close_mps() || !at(*pod, {"metadata", "deletionTimestamp"}).is_null()) return;
  log_line(text("replacing {}, which has no clients left", cluster::name_of(*pod)));
  try {
    context_.api.remove(cluster::pod_path(space, cluster::name_of(*pod)), cluster::uid_of(*pod));
  } catch (const Error&) {
    context_.lodgings.open_mps();
    throw;
  }
}

}  // namespace tranche::kube
