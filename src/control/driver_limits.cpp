#include "control/driver_limits.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "host/watchdog.h"

namespace tranche::control {
namespace {

using launch::Cgroup;

constexpr Duration kBetweenTidyings = 1s;
constexpr Duration kTimeToEmpty = 1s;  // a process leaves its cgroup a little after it has ended
constexpr Duration kTimeToRelease = 5s;

std::string find_obstacle(const Machine& machine, const device::MemoryLimit& driver) {
  const std::optional<Cgroup> own = Cgroup::of(getpid());
  std::string why;
  for (const model::Gpu& gpu : machine.gpus()) {
    why = own ? driver.obstacle(gpu, own->path()) : driver.obstacle(gpu);
    if (why.empty()) return Cgroup::obstacle();
  }
  return why;
}

}  // namespace

DriverLimits::DriverLimits(const Machine& machine)
    : machine_(machine),
      driver_(machine.nvml()),
      records_(machine.state().cgroups()),
      obstacle_(find_obstacle(machine, driver_)) {
  // A partition's process may have started this daemon, whose MPS servers would then count against that partition.
  if (obstacle_.empty()) Cgroup::leave_partitions();
}

bool DriverLimits::covers(const model::Partition& partition) const {
  const std::vector<model::Placement>& gpus = partition.status.gpus;
  return obstacle_.empty() && !gpus.empty() && !gpus.front().instance;
}

// With the watchdog's tolerance on top, so that the guest's refusal comes first.
DriverLimits::Wanted DriverLimits::wanted_for(const model::Partition& partition) const {
  Wanted wanted{partition.generation};
  for (const model::Placement& part : partition.status.gpus) {
    wanted.bytes[part.index] = std::min(host::most_held_on(part), machine_.gpus()[part.index].total_bytes);
  }
  return wanted;
}

void DriverLimits::follow(const std::string& uid, Wanted wanted) {
  worker_.post([this, uid, wanted = std::move(wanted)] {
    followed_[uid] = wanted;
    if (wanted.generation >= wanted_[uid].generation) set_all(uid, wanted_[uid] = wanted);
  });
}

void DriverLimits::raise_for(const std::vector<model::Partition>& resized, const std::function<void()>& commit) {
  try {
    for (const model::Partition& partition : resized) raise(partition);
    commit();
  } catch (const std::exception&) {
    for (const model::Partition& partition : resized) {
      worker_.post([this, uid = partition.uid] {
        if (followed_.contains(uid)) set_all(uid, wanted_[uid] = followed_[uid]);
      });
    }
    throw;
  }
}

void DriverLimits::raise(const model::Partition& resized) {
  if (!covers(resized)) return;
  const auto task = [&] {
    const auto present = wanted_.find(resized.uid);
    if (present == wanted_.end()) return;
    Wanted wanted = wanted_for(resized);
    for (auto& [gpu, bytes] : wanted.bytes) bytes = std::max(bytes, present->second.bytes[gpu]);
    if (wanted.bytes != present->second.bytes) set_all(resized.uid, wanted);
    present->second = std::move(wanted);
  };
  worker_.ask(task).get();
}

void DriverLimits::admit(const std::string& uid, pid_t pid) {
  const auto task = [&] {
    const Cgroup cgroup = Cgroup::for_partition(uid, pid);
    provide(uid, cgroup);
    cgroup.admit(pid);
  };
  worker_.ask(task).get();
}

void DriverLimits::prepare_for_engine(const std::string& uid) {
  const auto task = [&] {
    const Cgroup cgroup = Cgroup::for_partition(uid, getpid());
    dissolve(cgroup);  // with the device filter of an earlier run
    provide(uid, cgroup);
    unlimited_.erase(uid);
  };
  worker_.ask(task).get();
}

void DriverLimits::prepare_without_limit(const std::string& uid) {
  const auto task = [&] {
    const Cgroup cgroup = Cgroup::for_partition(uid, getpid());
    dissolve(cgroup);
    unlimited_.insert(uid);
    make(uid, cgroup);
  };
  worker_.ask(task).get();
}

void DriverLimits::release(const std::string& uid) {
  if (!obstacle_.empty() && !exists(records_)) return;
  const auto task = [this, uid] {
    wanted_.erase(uid);
    followed_.erase(uid);
    unlimited_.erase(uid);
    for (const std::string& path : recorded(uid)) wait_until(kTimeToEmpty, [&] { return Cgroup(path).is_empty(); });
    tidy(uid);
  };
  worker_.ask(task).wait_for(kTimeToRelease);
}

DriverLimits::Use DriverLimits::use() {
  const auto task = [this] {
    const auto has_one = [this](const auto& entry) {
      return !unlimited_.contains(entry.first) && !recorded(entry.first).empty();
    };
    return Use{static_cast<unsigned>(std::ranges::count_if(wanted_, has_one)), failure_};
  };
  return worker_.ask(task).get();
}

void DriverLimits::start_tidying() {
  worker_.post([this] {
    tidying_due_ = false;
    tidy_soon();
  });
}

void DriverLimits::make(const std::string& uid, const Cgroup& cgroup) {
  std::set<std::string> paths = recorded(uid);
  if (paths.insert(cgroup.path()).second) record(uid, paths);
  tidy_soon();
  cgroup.make();
}

void DriverLimits::provide(const std::string& uid, const Cgroup& cgroup) {
  const auto wanted = wanted_.find(uid);
  if (wanted == wanted_.end()) fail(Code::kRefused, "the partition is stopping");
  try {
    make(uid, cgroup);
    set(cgroup, wanted->second);
    failure_.clear();
  } catch (const Error& error) {
    failure_ = error.what();
    std::set<std::string> paths = recorded(uid);
    if (dissolve(cgroup) && paths.erase(cgroup.path()) > 0) record(uid, paths);
    throw;
  }
}

void DriverLimits::set(const Cgroup& cgroup, const Wanted& wanted) const {
  for (const auto& [gpu, bytes] : wanted.bytes) driver_.set(machine_.gpus()[gpu], cgroup.path(), bytes);
}

// One that the driver has refused a limit must not stand in the way of a resize.
void DriverLimits::set_all(const std::string& uid, const Wanted& wanted) const {
  for (const std::string& path : recorded(uid)) {
    const auto has_limit = [&](const auto& part) {
      return driver_.read(machine_.gpus()[part.first], path).has_value();
    };
    if (exists(path) && std::ranges::any_of(wanted.bytes, has_limit)) set(Cgroup(path), wanted);
  }
}

// Says whether it is gone. An earlier daemon's partition may have been on any card.
bool DriverLimits::dissolve(const Cgroup& cgroup) const {
  if (!exists(cgroup.path())) return true;
  if (!cgroup.is_empty()) return false;
  for (const model::Gpu& gpu : machine_.gpus()) {
    try {
      if (driver_.obstacle(gpu, cgroup.path()).empty()) driver_.clear(gpu, cgroup.path());
    } catch (const Error& error) {
      log_line(error.what());
    }
  }
  return cgroup.remove();
}

// The one below the daemon's own stays while its partition does, since an engine may be about to enter it.
void DriverLimits::tidy(const std::string& uid) {
  const bool lives = wanted_.contains(uid) || unlimited_.contains(uid);
  const std::string kept = lives ? Cgroup::for_partition(uid, getpid()).path() : "";
  std::set<std::string> paths = recorded(uid);
  const auto goes = [&](const std::string& path) { return path != kept && dissolve(Cgroup(path)); };
  if (std::erase_if(paths, goes) > 0 || paths.empty()) record(uid, paths);
}

void DriverLimits::tidy_soon() {
  if (list_directory(records_).empty() || std::exchange(tidying_due_, true)) return;
  const auto round = [this] {
    tidying_due_ = false;
    tidy_soon();
    for (const std::string& uid : list_directory(records_)) tidy(uid);
  };
  worker_.post(round, kBetweenTidyings);
}

std::set<std::string> DriverLimits::recorded(const std::string& uid) const {
  const std::vector<std::string> lines = split(read_file(text("{}/{}", records_, uid)).value_or(""), "\n");
  return {lines.begin(), lines.end()};
}

void DriverLimits::record(const std::string& uid, const std::set<std::string>& paths) const {
  const std::string file = text("{}/{}", records_, uid);
  if (paths.empty()) return remove_tree(file);
  make_directory(records_);
  replace_file(file, join(std::vector(paths.begin(), paths.end()), "\n"));
}

}  // namespace tranche::control
