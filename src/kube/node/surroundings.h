// Troubles on a node that nothing else would report.
#pragma once

#include "cluster/objects.h"
#include "kube/plan/slices.h"

namespace tranche::kube {

// A runtime without CDI starts a pod with nothing injected, and says nothing. `runtime` is as a Node's status has it,
// and `config` is containerd's own account of itself, or null.
model::Check check_cdi(const std::string& runtime, const Json& config, const std::string& directory);

model::Check check_gates(const Gates& gates);

// The sockets on which NVIDIA's plugins answer, if they run.
struct Rivals {
  std::vector<std::string> device_plugin;  // which has one for each resource
  std::string dra_driver;

  bool has(const std::string& resource) const;
};
Rivals find_rivals(const std::string& device_plugins, const std::string& plugin_registry);

// Takes away what a rival offers too, since the two would hand out the same cards.
model::Check yield_to(const Rivals& rivals, std::vector<Offer>& offers);

}  // namespace tranche::kube
