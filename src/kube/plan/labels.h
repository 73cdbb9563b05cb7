// How a node's offers show in its labels, under the names that people's selectors have.
#pragma once

#include <map>

#include "kube/plan/offers.h"

namespace tranche::kube {

using Labels = std::map<std::string, std::string>;

// Where a label has room for one model, it describes the first offer. nvidia.com/mps.capable is left out, since it
// would bring NVIDIA's own MPS daemon to the node.
Labels node_labels(const std::vector<Offer>& offers);

// Like Hopper. Empty for one that is not known here.
std::string architecture_of(const model::Gpu& gpu);

}  // namespace tranche::kube
