// What the scheduler gave a pod, and the partition that follows from it. The allotment is kept in the partition's memo,
// so the plugin has no state of its own to lose.
#pragma once

#include "cluster/objects.h"
#include "kube/plan/offers.h"
#include "model/partition.h"

namespace tranche::kube {

using cluster::Json;

// Sizes are for each GPU.
struct Allotment {
  Way way = Way::kDra;
  std::string pod_uid;
  std::string source;  // the name of its claim, or of its resource
  std::string claim_uid;
  std::vector<std::string> devices;  // as its way names them, sorted
  std::uint64_t request_bytes = 0;
  std::uint64_t limit_bytes = 0;
  std::uint64_t report_above_bytes = 0;  // where its share is not enforced
  Share compute;                         // that it has unasked
  Share most_compute;                    // that it may ask for
  Share compute_limit = kWholeShare;
  std::vector<std::string> terms;  // of its offers
};

struct Lodging {
  model::Partition partition;
  Allotment allotment;

  std::string pod_path() const;  // in the API
  // With its allotment in the memo, and its sizes as the allotment has them.
  model::Partition manifest() const;
};

// Nothing for a partition that is not the plugin's.
std::optional<Lodging> lodging_in(const model::Partition& partition);

// A part of one offer.
struct Portion {
  const Offer* offer = nullptr;
  std::uint64_t bytes = 0;
  Share compute;
};

// Portions of one device add up. A partition has the same on each of its GPUs, so of several it gets the least.
Lodging lodge(const std::string& name, const Json& pod, const std::string& container,
              const std::vector<Portion>& portions, std::vector<std::string>& warnings);

// How the lodging shares its device, if with anybody.
void set_strategy(Strategy strategy, bool alone, bool in_instance, model::PartitionSpec& spec);

// The manifest with the sizes that the pod's annotations ask for. They are refused beyond the allotment.
model::Partition resized(const Lodging& lodging, const Json& pod);

}  // namespace tranche::kube
