// A daemon in a pod gives the runtime paths that must mean the same on the host. So what containers get, and what the
// pod of MPS runs, is first copied into the state directory, which all three have at one path.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

namespace tranche::kube {

struct DriverPlace {
  std::string root;  // under which its links are resolved
  std::string libraries;
  std::string programs;
};

// Under `host`: where the operator says, or else where the GPU Operator, GKE or the host's packages put it.
std::optional<DriverPlace> find_driver(const std::string& host, const std::optional<std::string>& named);

// Each returns a directory under `shelf` whose name changes with its content, and removes earlier ones. Containers keep
// the files that they have mounted.
std::string stage_driver(const DriverPlace& driver, const std::string& shelf);
std::string stage_programs(const std::string& installation, const std::string& shelf);

// By their paths under /dev. A container has only those that the host had when it started, and the driver may have come
// later, or run in a container of its own.
using DeviceFiles = std::map<std::string, dev_t>;
// From the text of /proc/devices and of the driver's mig-minors, and so for instances that are yet to be made too.
DeviceFiles device_files_of(const std::string& drivers, const std::string& mig_minors);
DeviceFiles device_files_in(const std::string& directory);
void make_device_files(const DeviceFiles& files);  // in this container

}  // namespace tranche::kube
