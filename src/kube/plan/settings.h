// How the chart wants a node's GPUs to be offered.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/document.h"
#include "model/gpu.h"

namespace tranche::kube {

enum class Way { kDra, kDevicePlugin, kAnnotations };
enum class Strategy { kMps, kTimeSlicing };
inline std::vector<std::string_view> words(Way) { return {"dra", "device-plugin", "annotations"}; }
inline std::vector<std::string_view> words(Strategy) { return {"mps", "time-slicing"}; }

using model::word;

inline constexpr unsigned kMostClients = 48;
inline constexpr const char* kNoMig = "none";
inline constexpr const char* kAnyMig = "any";

struct Sharing {
  Way way = Way::kDevicePlugin;
  Strategy strategy = Strategy::kMps;
  std::optional<unsigned> clients;
  std::string mig = kNoMig;  // or kAnyMig, or a profile
  bool report_only = false;
};

struct Settings {
  struct Override {
    std::string gpus;  // a selector
    Sharing sharing;
  };

  Sharing sharing;
  std::vector<Override> overrides;
  std::optional<std::string> nvidia_config;  // the path of a file, or of a mounted ConfigMap
  std::optional<std::string> nvidia_config_key;
  bool counts_cards = true;  // those of the annotations, as nvidia.com/gpu; otherwise NVIDIA's plugin does

  Sharing sharing_of(const model::Gpu& gpu) const;  // the last override that selects it
};

Settings parse_settings(const std::string& yaml, const std::string& source);

}  // namespace tranche::kube
