// A node's offers as ResourceSlices. Each card is a pool of its own, so that it can be withdrawn alone.
#pragma once

#include "cluster/objects.h"
#include "kube/plan/offers.h"

namespace tranche::kube {

using cluster::Json;

// What the API server keeps of a slice.
struct Gates {
  bool consumable_capacity = true;
  bool partitionable_devices = true;
  bool counters_apart = false;  // from 1.35, a slice has counters or devices, and not both

  bool operator==(const Gates&) const = default;
};

// The specs of its healthy DRA offers, by the slices' names.
std::map<std::string, Json> slice_specs(const std::string& node, const std::vector<Offer>& offers, const Gates& gates);

// Turns off the gates whose fields the server has dropped from a spec.
void learn_gates(const Json& sent, const Json& returned, Gates& gates);

}  // namespace tranche::kube
