#include "kube/launchers.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/log.h"
#include "base/process.h"
#include "cluster/api_server.h"
#include "device/nvml.h"
#include "kube/node/site.h"
#include "kube/node/staging.h"
#include "launch/installation.h"
#include "launch/mig_devices.h"
#include "model/config.h"

namespace tranche::kube {
namespace {

std::string installation() { return absolute_path(own_program() + "/../.."); }

// Nothing on the simulated GPU. On a new node the driver often comes after this pod.
std::optional<DriverPlace> await_driver() {
  set_mode("/dev/shm", 01777);  // where MPS meets clients of any account
  if (variable(launch::kSimulateVariable)) return std::nullopt;
  const std::optional<std::string> named = variable("TRANCHE_DRIVER_ROOT");
  std::optional<DriverPlace> driver;
  while (!wait_until(1s, [&] { return (driver = find_driver(kHostRoot, named)).has_value(); })) {
    log_line(text("waiting for the NVIDIA driver in {}; the chart's host.driverRoot names its place",
                  named.value_or("/run/nvidia/driver, /home/kubernetes/bin/nvidia or /")));
    std::this_thread::sleep_for(10s);
  }
  DeviceFiles files =
      device_files_of(read_file("/proc/devices").value_or(""), read_file(launch::kMigMinors).value_or(""));
  if (!files.contains("nvidia-uvm")) log_line("CUDA needs the kernel module nvidia-uvm; load it on the node");
  for (const std::string& root : {driver->root, std::string(kHostRoot)}) files.merge(device_files_in(root + "/dev"));
  make_device_files(files);
  return driver;
}

// A daemon that takes over must hand over the same cards. The plugin has it start afresh once they are drained.
std::vector<std::string> cards_for_mig(const StateDirectory& state, const std::optional<std::string>& driver) {
  std::vector<std::string> uuids;
  if (exists(state.tenure_config())) {
    for (const model::Selector& selector : model::read_config(state.tenure_config()).mig_gpus)
      uuids.push_back(selector.gpus.value_or("all"));
    return uuids;
  }
  const Settings settings = load_settings();
  const bool is_managed =
      has_mig_manager(cluster::ApiServer::connect().get(cluster::node_path(required_variable("NODE_NAME"))));
  for (const model::Gpu& gpu : device::Nvml(driver).gpus()) {
    if (!gpu.uuid.empty() && divides(settings, gpu, is_managed)) uuids.push_back(gpu.uuid);
  }
  return uuids;
}

[[noreturn]] void become(const std::vector<std::string>& arguments, const Environment& environment) {
  execve(arguments.front().c_str(), CStrings(arguments).get(), CStrings(environment).get());
  fail_errno("run", arguments.front());
}

}  // namespace

void become_daemon() {
  const StateDirectory state;
  state.prepare();
  set_mode(state.root(), 0700);  // the kubelet made it
  if (struct statvfs disk{}; statvfs(state.root().c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) != 0) {
    fail(Code::kRefused,
         "{} is mounted noexec, and containers load libraries from it; set the chart's host.stateDirectory, "
         "on GKE to /home/kubernetes/bin/tranche",
         state.root());
  }
  const std::string programs = stage_programs(installation(), state.root() + "/programs");
  Environment environment = current_environment();
  const launch::Driver kind{variable(launch::kSimulateVariable)};
  std::optional<std::string> libraries = kind.directory();
  if (const std::optional<DriverPlace> driver = await_driver()) {
    log_line("found the driver in " + driver->libraries.substr(std::string_view(kHostRoot).size()));
    libraries = stage_driver(*driver, state.root() + "/driver");
    environment["LD_LIBRARY_PATH"] = *libraries;
    environment["PATH"] = text("{}:{}", *libraries, environment["PATH"]);
  }
  kind.prepare(state);
  for (const auto& [name, value] : kind.variables(state)) setenv(name.c_str(), value.c_str(), 1);

  std::string config = required_file(kDaemonSettingsFile);
  if (const auto uuids = cards_for_mig(state, libraries); !uuids.empty())
    config += text("\nmig: {{gpus: {}}}\n", cluster::dump(uuids));
  replace_file(state.config(), config);
  become({programs + "/bin/tranche", "serve", "--config", state.config()}, environment);
}

void become_nursery() {
  await_driver();
  become({installation() + "/bin/tranche", "nursery"}, current_environment());
}

}  // namespace tranche::kube
