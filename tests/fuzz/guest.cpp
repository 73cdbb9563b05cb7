// What the guest library reads inside other people's programs.
#include <algorithm>
#include <memory>

#include "base/file.h"
#include "guest/link/uuids.h"
#include "guest/swap/cores.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

void check_visible_devices(const std::string& input) {
  const std::vector<std::string> granted{"GPU-1a-0", "GPU-1a-1", "MIG-" + std::string(43, 'c')};
  const auto grant = std::make_unique<wire::Grant>();
  for (const std::string& uuid : granted) uuid.copy(grant->gpus.at(grant->gpu_count++).uuid.data(), uuid.size());
  const std::string selected = guest::UuidList(*grant, input.c_str()).text();
  for (const std::string& uuid : split(selected, ","))
    require(std::ranges::count(granted, uuid) == 1, "only the partition's GPUs are selected");
  require_same(selected, guest::UuidList(*grant, selected.c_str()).text(), "a child inherits the same selection");
}

// The process's groups, and after a bar what each file of the group /job says.
void check_cgroup_quota(const std::string& input) {
  const std::string root = scratch_directory() + "/root";
  for (const char* directory : {"proc/self", "sys/fs/cgroup/job", "sys/fs/cgroup/cpu/job"})
    make_directory(text("{}/{}", root, directory));
  const std::size_t bar = input.find('|');
  std::string groups = input.substr(0, bar);
  std::erase(groups, '.');  // so that no path leaves the scratch directory
  file_with(groups, "root/proc/self/cgroup");
  for (const char* name : {"job/cpu.max", "cpu/job/cpu.cfs_quota_us", "cpu/job/cpu.cfs_period_us"})
    file_with(input.substr(bar + 1), text("root/sys/fs/cgroup/{}", name));
  const unsigned cores = guest::swap::usable_cores(root.c_str());
  require(cores >= 1 && cores <= guest::swap::usable_cores(scratch_directory().c_str()),
          "a quota only lowers the cores, and never to none");
}

}  // namespace

Targets guest_targets() {
  return {{"visible_devices", check_visible_devices, {"2, 0", "GPU-1a-1,GPU-ccc,MIG-c,GPU-1a"}},
          {"cgroup_quota", check_cgroup_quota, {"0::/job/step\n|150000 100000\n", "4:cpuacct,cpu:/job\n|-1\n"}}};
}

}  // namespace tranche::fuzz
