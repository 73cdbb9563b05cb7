#include "launch/launch_spec.h"

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "launch/mig_devices.h"
#include "wire/directory.h"

namespace tranche::launch {
namespace {

// Not under /run: a container that mounts over that must still load the library, which then turns CUDA off.
constexpr const char* kGuestInContainer = "/usr/lib/tranche/libtranche.so";

// An MPS client shares memory with its server through files here.
constexpr const char* kSharedMemory = "/dev/shm";
constexpr const char* kSharedMemoryVariable = "TRANCHE_SHM_ON_HOST";  // where that is, for a daemon in a container

std::vector<model::Mount> container_mounts(const std::string& guest, const Site& site, bool under_mps,
                                           const Environment& driver_variables) {
  const auto page = [&](const char* file, bool read_only) {
    return model::Mount{text("{}/{}", site.directory, file), text("{}/{}", wire::kContainerDirectory, file), read_only};
  };
  // The daemon trusts the rest of the directory, which a container's root could otherwise rewrite.
  std::vector<model::Mount> mounts{{guest, kGuestInContainer, true},
                                   {site.directory, wire::kContainerDirectory, true},
                                   page(wire::kGrantFile, true),
                                   page(wire::kLedgerFile, false)};
  if (under_mps) {
    mounts.push_back({site.mps_pipes, site.mps_pipes, false});
    mounts.push_back({variable(kSharedMemoryVariable).value_or(kSharedMemory), kSharedMemory, false});
  }
  for (const auto& [name, value] : driver_variables) {
    if (value.starts_with('/')) mounts.push_back({value, value, false});
  }
  return mounts;
}

}  // namespace

model::LaunchSpec make_launch_spec(const model::Partition& partition, const Site& site,
                                   const std::vector<model::Gpu>& gpus, const StateDirectory& state,
                                   const Driver& driver) {
  const bool under_mps = partition.status.under_mps();
  model::LaunchSpec spec{.directory = site.directory,
                         .preload = guest_library(),
                         .library_path = driver.directory(),
                         .clear_prefixes = {"CUDA_MPS_", kServiceVariable},
                         .environment = driver.variables(state),
                         .devices = {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"}};

  // The guest library maps these numbers to the granted cards. Some engines cannot parse UUIDs here.
  std::vector<std::string> ordinals;
  for (const model::Placement& placement : partition.status.gpus) {
    ordinals.push_back(std::to_string(ordinals.size()));
    const auto gpu = std::ranges::find(gpus, placement.uuid, &model::Gpu::uuid);
    if (gpu == gpus.end() || !gpu->minor) continue;
    spec.devices.push_back(text("/dev/nvidia{}", *gpu->minor));
    if (!placement.instance || driver.simulate) continue;
    std::ranges::move(mig_device_files(read_file(kMigMinors).value_or(""), *gpu->minor, *placement.instance),
                      std::back_inserter(spec.devices));
  }
  spec.environment["CUDA_VISIBLE_DEVICES"] = join(ordinals, ",");
  spec.environment[wire::kDirectoryVariable] = site.directory;
  spec.environment[kStateVariable] = state.root();
  spec.environment["CUDA_MPS_PIPE_DIRECTORY"] = site.mps_pipes;
  if (under_mps && partition.spec.priority == model::Priority::kBatch) {
    spec.environment.emplace("CUDA_MPS_CLIENT_PRIORITY", "1");
  }
  if (const auto& pod = partition.spec.pod; under_mps && pod && pod->process_thread_percent)
    spec.environment["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = std::to_string(*pod->process_thread_percent);

  spec.mounts = container_mounts(spec.preload, site, under_mps, driver.variables(state));
  return spec;
}

Environment environment_for(const model::LaunchSpec& spec, Environment inherited, const StateDirectory& state) {
  for (const std::string& prefix : spec.clear_prefixes) {
    std::erase_if(inherited, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  }
  for (const auto& [name, value] : spec.environment) inherited[name] = value;
  if (spec.library_path) prepend_library_path(inherited, *spec.library_path, state);
  append_preload(inherited, spec.preload, state);
  return inherited;
}

}  // namespace tranche::launch
