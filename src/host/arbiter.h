// The one thread that writes SM grants. It touches no database, driver or socket, so nothing can keep it waiting.
#pragma once

#include <future>
#include <memory>
#include <vector>

#include "base/worker.h"
#include "host/partition_directory.h"

namespace tranche::host {

struct Claim {
  std::shared_ptr<PartitionDirectory> directory;
  unsigned gpu = 0;  // as the partition numbers it
  Share request;
  std::optional<Share> limit;
};

// One card, and all that are on it, oldest first.
struct Contest {
  model::SmLayout layout;
  std::vector<Claim> claims;
};

class Arbiter {
 public:
  // The future is ready once the grants are written.
  std::future<void> settle(std::vector<Contest> contests);

 private:
  Worker worker_{"arbiter"};
};

}  // namespace tranche::host
