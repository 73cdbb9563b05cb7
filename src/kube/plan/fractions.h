// The GPU Fractioning annotations, which a scheduler such as KAI writes for each container.
#pragma once

#include "kube/plan/allotment.h"

namespace tranche::kube {

std::string partition_of_fraction(const Json& pod, const std::string& container);

// A bad value is refused with its key.
Lodging lodge_fraction(const Json& pod, const std::string& container, const std::vector<Offer>& offers);

}  // namespace tranche::kube
