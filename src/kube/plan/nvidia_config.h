// The configuration file of NVIDIA's device plugin.
#pragma once

#include <map>

#include "kube/plan/settings.h"

namespace tranche::kube {

inline constexpr const char* kGpuResource = "nvidia.com/gpu";

struct NvidiaConfig {
  bool mixed_mig = false;  // each profile is a resource of its own
  Strategy strategy = Strategy::kTimeSlicing;
  std::map<std::string, unsigned> replicas;  // by resource
  bool rename = false;                       // a shared resource ends in .shared
  bool one_at_most = false;                  // for a container, of a shared resource
  std::vector<std::string> unused;           // the places of settings that have no effect
};

// The text is bare, or a ConfigMap in which `key` chooses among several.
NvidiaConfig parse_nvidia_config(const std::string& yaml, const std::string& source,
                                 const std::optional<std::string>& key);

// For people, in lines.
std::string describe(const NvidiaConfig& config);

// The key that is wanted, or the only one.
std::string choose_key(const std::vector<std::string>& keys, const std::optional<std::string>& wanted,
                       const std::string& source);

}  // namespace tranche::kube
