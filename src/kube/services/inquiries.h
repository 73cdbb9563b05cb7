// What the plugin asks of the kubelet and of the container runtime.
#pragma once

#include "kube/plan/replicas.h"

namespace tranche::kube {

struct Holder {
  std::string space;
  std::string pod;
  std::string container;
};

// The container that has just those replicas, by PodResources. That leaves out init containers, unless they are
// sidecars.
std::optional<Holder> holder_of(const ReplicaIds& ids);

// The uid of the pod and the name of such a container, by the kubelet's checkpoint.
std::optional<std::pair<std::string, std::string>> early_holder_of(const ReplicaIds& ids);

// Null if the runtime does not say.
Json runtime_config(const std::string& socket);

void stop_container(const std::string& socket, const std::string& id);

}  // namespace tranche::kube
