#include "kube/node/context.h"

#include <algorithm>

#include "base/log.h"
#include "kube/plan/claims.h"

namespace tranche::kube {

constexpr Duration kFirstPause = 1s, kLongestPause = 5min;  // between tries of an event

std::optional<Json> Context::pod(const std::string& space, const std::string& name, const std::string& uid) const {
  if (const auto known = pods.objects(); known && known->contains(uid))
    return std::optional<Json>(std::in_place, *known->at(uid));
  std::optional<Json> found = api.find(cluster::pod_path(space, name));
  if (found && cluster::uid_of(*found) != uid) found.reset();
  return found;
}

void Context::warn(const Json& pod, const std::string& reason, const std::string& message) {
  constexpr std::size_t kMostRemembered = 10'000, kLongestMessage = 1024;
  const std::string space = cluster::namespace_of(pod), name = cluster::name_of(pod), uid = cluster::uid_of(pod);
  // The name follows from the content, so the server refuses what a plugin before this one has told it.
  const std::string id = "tranche." + digest(uid + reason + message);
  const std::lock_guard lock(mutex_);
  if (told_.size() == kMostRemembered) told_.clear();
  if (!told_.insert(id).second) return;
  log_line(text("{}/{}: {}: {}", space, name, reason, message));
  const std::string now = timestamp(since_epoch() / 1s);
  const Json event{
      {"metadata", {{"name", id}}},
      {"involvedObject", {{"apiVersion", "v1"}, {"kind", "Pod"}, {"namespace", space}, {"name", name}, {"uid", uid}}},
      {"type", "Warning"},
      {"reason", reason},
      {"message", message.substr(0, kLongestMessage)},
      {"source", {{"component", "tranche"}, {"host", site.node}}},
      {"firstTimestamp", now},
      {"lastTimestamp", now},
      {"count", 1}};
  teller_.post([this, event] { tell(event, kFirstPause); });
}

void Context::tell(const Json& event, Duration pause) {
  try {
    api.create(text("/api/v1/namespaces/{}/events", cluster::string_at(event, {"involvedObject", "namespace"})), event);
  } catch (const Error& error) {
    if (error.code() == Code::kRefused) return;
    if (pause <= kLongestPause) teller_.post([this, event, pause] { tell(event, 2 * pause); }, pause);
    throw;
  }
}

void Context::provide(const std::vector<Lodging>& wanted, const Json& pod, const std::vector<std::string>& warnings,
                      Duration patience) {
  lodgings.provide(wanted, pod, patience);
  for (const std::string& warning : warnings) warn(pod, "GpuSettingDiffers", warning);
  for (const Lodging& lodging : wanted)
    log_line(text("provided {} to {}/{}", lodging.partition.name, lodging.partition.tenant, cluster::name_of(pod)));
}

bool has_ended(const Json& pod) {
  const std::string phase = cluster::string_at(pod, {"status", "phase"});
  return phase == "Succeeded" || phase == "Failed";
}

bool is_needed(const cluster::Objects& pods, const std::string& space, const std::string& claim) {
  return std::ranges::any_of(pods, [&](const auto& entry) {
    const Json& pod = *entry.second;
    return !has_ended(pod) && cluster::at(pod, {"metadata", "deletionTimestamp"}).is_null() &&
           uses_claim(pod, space, claim);
  });
}

}  // namespace tranche::kube
