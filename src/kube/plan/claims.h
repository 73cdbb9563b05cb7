// From an allocated ResourceClaim to its partitions.
#pragma once

#include "kube/plan/allotment.h"

namespace tranche::kube {

// The allocation's results that are this driver's.
std::vector<const Json*> results_of(const Json& claim);

// How an allotment names a result.
std::string device_key(const Json& result);

// What those are called in the claim's present allocation, sorted, since each allocation gives its shares new ids.
// Nothing unless the same requests still have all the same devices.
std::optional<std::vector<std::string>> present_keys(const Json& claim, const std::vector<std::string>& keys);

// A container's use of a claim.
struct ClaimUse {
  std::string container;
  std::string claim;          // the ResourceClaim's own name
  std::string request;        // empty for all
  bool has_replicas = false;  // the container asks the device plugin for GPUs too
};
std::vector<ClaimUse> claim_uses(const Json& pod);
bool uses_claim(const Json& pod, const std::string& space, const std::string& claim);

std::string claim_path(const std::string& space, const std::string& name);  // in the API

// A container can be in only one partition, so requests that any container of `pods` has together become one. The first
// pod gives its name.
std::vector<Lodging> lodge_claim(const Json& claim, const std::vector<Json>& pods, const std::vector<Offer>& offers,
                                 std::vector<std::string>& warnings);

}  // namespace tranche::kube
