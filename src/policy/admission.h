// Whether a new partition may start, on which GPUs and in which tier.
#pragma once

#include <string>
#include <vector>

#include "model/partition.h"
#include "policy/card.h"

namespace tranche::policy {

struct Snapshot {
  std::vector<Card> cards;   // by index
  model::Tenant tenant;      // the newcomer's, with what it already uses
  std::string mps_obstacle;  // why MPS does not work on this host, if so
};

// The status with which the partition starts: its placements, tier and warnings. A refusal is thrown, with the
// shortfall and who holds the rest. Memory counts at its limit, since nothing can take back what a partition borrows.
model::PartitionStatus admit(const model::Partition& partition, const Snapshot& snapshot);

}  // namespace tranche::policy
