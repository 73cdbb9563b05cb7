// The device plugin's devices: equal parts of an offer.
#pragma once

#include "kube/plan/allotment.h"

namespace tranche::kube {

using ReplicaIds = std::vector<std::string>;

std::string replica_id(const Offer& offer, unsigned number);
bool is_replica_id(const std::string& id);  // and not that of another plugin's device

// How many different ones its limits name.
unsigned gpu_resources_of(const Json& container);

// It follows from the ids alone, in any order, since the kubelet wants it before it says whom they are for.
std::string partition_of_replicas(ReplicaIds ids);

// On as many different devices as there are, and on those with the most left. A container can use a MIG instance
// only by itself, so several are on whole cards, or else all in one instance. `available` includes `required`.
ReplicaIds prefer_replicas(const ReplicaIds& available, const ReplicaIds& required, std::size_t count,
                           const std::vector<Offer>& offers);

// Refuses ids that are not offered, or that no container could use together.
Lodging lodge_replicas(ReplicaIds ids, const Json& pod, const std::string& container, const std::vector<Offer>& offers,
                       std::vector<std::string>& warnings);

}  // namespace tranche::kube
