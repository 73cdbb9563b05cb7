// The opaque configurations of a claim: NVIDIA's GpuConfig and MigDeviceConfig, and Tranche's PartitionConfig.
#pragma once

#include <set>

#include "cluster/objects.h"
#include "kube/plan/settings.h"

namespace tranche::kube {

struct ClaimConfig {
  model::Priority priority = model::Priority::kStandard;
  model::Trust trust = model::Trust::kTrusted;
  std::optional<Strategy> strategy;
  std::optional<std::string> interval;  // of time slices, unless it is the default
  std::optional<unsigned> thread_percent;
  std::optional<std::uint64_t> memory_bytes;              // for each process
  std::map<std::string, std::uint64_t> memory_by_device;  // in its place, by UUID or by the index in the claim
  std::optional<bool> multi_user;
};

// Of an allocation's entries, those for any of `requests`. Later ones win and the claim's come after its classes', but
// none can make the work more trusted than a class says.
ClaimConfig read_claim_config(const cluster::Json& entries, const std::set<std::string>& requests);

}  // namespace tranche::kube
