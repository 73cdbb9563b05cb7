// The one thread that writes compute grants. It touches no database, driver or API, so nothing can keep it waiting.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <vector>

#include "host/contest.h"
#include "host/doorbell.h"

namespace tranche::host {

// The methods are for any thread but its own.
class Arbiter {
 public:
  // `attached` is told of a partition that has a new process, and must not block.
  Arbiter(policy::Window window, const Leases& leases, std::function<void(const PartitionDirectory&)> attached);

  // Its thread runs until the process ends, so from here on it must not be destroyed.
  void start();

  // Replaces the claims, which come oldest first. The future is ready once the grants are written.
  std::future<void> settle(std::vector<Claim> claims);

  // For each of the partition's GPUs, or nothing if it has not been settled.
  std::vector<GpuStanding> standing(const PartitionDirectory& directory) const;

 private:
  struct Listener {
    std::shared_ptr<PartitionDirectory> directory;
    unsigned rings = 0;  // in this spell
  };

  void run();
  void take_claims();
  void answer(int socket);
  void publish();

  // The arbiter's own.
  Contest contest_;
  std::function<void(const PartitionDirectory&)> attached_;
  std::map<int, Listener> listeners_;
  std::vector<int> rung_in_spell_;
  std::optional<Clock::time_point> spell_ends_;
  std::uint64_t published_ = 0;

  Doorbell doorbell_;
  mutable std::mutex mutex_;  // guards the rest
  std::vector<Claim> claims_;
  std::vector<std::promise<void>> settlements_;
  std::map<const PartitionDirectory*, std::vector<GpuStanding>> standings_;
};

}  // namespace tranche::host
