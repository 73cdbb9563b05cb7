// Where the chart has put the plugin.
#pragma once

#include <string>

#include "base/state_directory.h"
#include "cluster/objects.h"
#include "kube/plan/offers.h"

namespace tranche::kube {

// In the pod, wherever they are on the host.
inline constexpr const char* kSettingsFile = "/etc/tranche/kube.yaml";
inline constexpr const char* kDaemonSettingsFile = "/etc/tranche/config.yaml";
inline constexpr const char* kCdiDirectory = "/var/run/cdi";
inline constexpr const char* kDevicePlugins = "/var/lib/kubelet/device-plugins";
inline constexpr const char* kPluginRegistry = "/var/lib/kubelet/plugins_registry";
inline constexpr const char* kPodResourcesSocket = "/var/lib/kubelet/pod-resources/kubelet.sock";
inline constexpr const char* kHostRoot = "/host";

inline constexpr const char* kEnabledLabel = "tranche/enabled";

// From the environment.
struct Site {
  Site();

  StateDirectory state;
  std::string node;
  std::string own_namespace;
  std::string listen;
  std::string cdi_on_host;
  std::string cri_socket;
  std::string nri_socket;
  std::string mps_revision;  // that the chart now gives the pod of MPS
};

std::string required_variable(const char* name);
std::string required_file(const std::string& path);

Settings load_settings();
// The one that the settings and the node's label choose, if any.
std::optional<NvidiaConfig> load_nvidia_config(const Settings& settings, const cluster::Json& node);

// Whether the GPU Operator runs its MIG manager on the node.
bool has_mig_manager(const cluster::Json& node);

}  // namespace tranche::kube
