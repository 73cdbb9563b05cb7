#include "kube/services/inquiries.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "kube/node/site.h"
#include "kube/services/messages.h"
#include "kube/services/rpc.h"

namespace tranche::kube {

std::optional<Holder> holder_of(const ReplicaIds& ids) {
  const auto listed = parsed<pb::PodResources>(call_rpc(kPodResourcesSocket, "/v1.PodResourcesLister/List", ""));
  for (const auto& pod : listed.pods()) {
    for (const auto& container : pod.containers()) {
      std::set<std::string> held;  // one resource may come in several entries
      for (const auto& devices : container.devices()) held.insert(devices.ids().begin(), devices.ids().end());
      std::erase_if(held, [](const std::string& id) { return !is_replica_id(id); });
      if (std::ranges::is_permutation(held, ids)) return Holder{pod.space(), pod.name(), container.name()};
    }
  }
  return std::nullopt;
}

std::optional<std::pair<std::string, std::string>> early_holder_of(const ReplicaIds& ids) {
  const std::optional<std::string> file = read_file(text("{}/kubelet_internal_checkpoint", kDevicePlugins), 16 * kMiB);
  const Json checkpoint = Json::parse(file.value_or(""), nullptr, false);
  for (const Json& entry : cluster::at(checkpoint, {"Data", "PodDeviceEntries"})) {
    ReplicaIds held;
    for (const Json& of_numa_node : cluster::at(entry, {"DeviceIDs"})) {
      for (const Json& id : of_numa_node) held.push_back(id.get<std::string>());
    }
    if (std::ranges::is_permutation(held, ids))
      return std::pair(cluster::string_at(entry, {"PodUID"}), cluster::string_at(entry, {"ContainerName"}));
  }
  return std::nullopt;
}

Json runtime_config(const std::string& socket) {
  pb::StatusQuery query;
  query.set_verbose(true);
  try {
    const auto status =
        parsed<pb::RuntimeStatus>(call_rpc(socket, "/runtime.v1.RuntimeService/Status", query.SerializeAsString()));
    for (const pb::Pair& entry : status.info()) {
      if (entry.key() == "config") return Json::parse(entry.value(), nullptr, false);
    }
  } catch (const Error&) {
    return {};
  }
  return {};
}

void stop_container(const std::string& socket, const std::string& id) {
  pb::StopOrder order;
  order.set_container_id(id);
  order.set_grace_seconds(2);
  call_rpc(socket, "/runtime.v1.RuntimeService/StopContainer", order.SerializeAsString(), 30s);
}

}  // namespace tranche::kube
