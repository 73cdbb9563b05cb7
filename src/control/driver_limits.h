// The driver's own memory limit, behind the guest's cap. It is set on a cgroup `tranche-UID` below the one that each of
// a partition's commands comes from. Each is recorded before it is made, so that any later daemon can remove it.
// A confined engine needs its cgroup even without a limit, so all of them are made and removed here.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/worker.h"
#include "control/machine.h"
#include "device/memory_limit.h"
#include "launch/cgroup.h"
#include "model/partition.h"

namespace tranche::control {

// For any thread. The state belongs to a worker of its own, which alone calls NVML.
class DriverLimits {
 public:
  struct Wanted {
    std::uint64_t generation = 0;
    std::map<unsigned, std::uint64_t> bytes;  // by GPU

    bool operator==(const Wanted&) const = default;
  };

  explicit DriverLimits(const Machine& machine);

  // These do not block.
  const std::string& obstacle() const { return obstacle_; }  // why no partition gets one, or nothing
  bool covers(const model::Partition& partition) const;
  Wanted wanted_for(const model::Partition& partition) const;
  void follow(const std::string& uid, Wanted wanted);
  // Once all have been adopted: from now on, what an earlier daemon made for others is removed.
  void start_tidying();

  // Raises the limits before `commit` stores the resizes, and puts them back if that fails. After it, nothing is
  // lowered until follow() has heard of the new generation.
  void raise_for(const std::vector<model::Partition>& resized, const std::function<void()>& commit);

  // These throw why the limit cannot be had. The second only makes the cgroup, which the engine's shim then enters.
  void admit(const std::string& uid, pid_t pid);
  void prepare_for_engine(const std::string& uid);
  // For a confined engine's device filter alone.
  void prepare_without_limit(const std::string& uid);

  // Once its processes have gone.
  void release(const std::string& uid);

  struct Use {
    unsigned partitions = 0;
    std::string failure;  // of the latest attempt
  };
  Use use();

 private:
  void raise(const model::Partition& resized);
  void make(const std::string& uid, const launch::Cgroup& cgroup);
  void provide(const std::string& uid, const launch::Cgroup& cgroup);
  void set(const launch::Cgroup& cgroup, const Wanted& wanted) const;
  void set_all(const std::string& uid, const Wanted& wanted) const;
  bool dissolve(const launch::Cgroup& cgroup) const;
  void tidy(const std::string& uid);
  void tidy_soon();
  std::set<std::string> recorded(const std::string& uid) const;
  void record(const std::string& uid, const std::set<std::string>& paths) const;

  const Machine& machine_;
  const device::MemoryLimit driver_;
  const std::string records_;
  const std::string obstacle_;
  std::map<std::string, Wanted> wanted_;    // by uid
  std::map<std::string, Wanted> followed_;  // the same, without what has been raised ahead
  std::set<std::string> unlimited_;         // those whose engine has a cgroup with no limit
  std::string failure_;
  bool tidying_due_ = true;  // until start_tidying()
  Worker worker_{"limits"};
};

}  // namespace tranche::control
