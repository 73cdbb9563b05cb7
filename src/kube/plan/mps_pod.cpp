#include "kube/plan/mps_pod.h"

#include <algorithm>

namespace tranche::kube {

const cluster::Json* outdated_mps_pod(const cluster::Objects& pods, const std::string& space,
                                      const std::string& revision) {
  using cluster::string_at;
  const auto label = [](const cluster::Json& pod, const char* key) {
    return string_at(pod, {"metadata", "labels", key});
  };
  // The API server spells them all alike, so they sort as text.
  const auto made_at = [](const cluster::Json& pod) { return string_at(pod, {"metadata", "creationTimestamp"}); };
  const cluster::Json* other = nullptr;
  std::string plugin_made_at;
  for (const auto& [uid, pod] : pods) {
    if (cluster::namespace_of(*pod) != space) continue;
    if (label(*pod, "app.kubernetes.io/component") == "node") plugin_made_at = std::max(plugin_made_at, made_at(*pod));
    if (const std::string its = label(*pod, "tranche/mps-revision"); !its.empty() && its != revision) other = pod.get();
  }
  return other != nullptr && made_at(*other) <= plugin_made_at ? other : nullptr;
}

}  // namespace tranche::kube
