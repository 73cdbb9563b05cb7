// When a node's pod of MPS is due to be replaced.
#pragma once

#include "cluster/mirror.h"

namespace tranche::kube {

// Among the node's pods in the plugin's namespace, one whose revision is not the plugin's. In a rollout the plugin may
// be the outdated one, and a pod that was made after the plugin's would only come back as it is, so that is left alone.
const cluster::Json* outdated_mps_pod(const cluster::Objects& pods, const std::string& space,
                                      const std::string& revision);

}  // namespace tranche::kube
