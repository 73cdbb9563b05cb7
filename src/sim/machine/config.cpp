#include "sim/machine/config.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <stdexcept>

namespace tranche::sim {
namespace {

// A model's position is part of its UUIDs and of the shared state, so add new ones at the end.
constexpr Model kModels[] = {
    {"h100", "NVIDIA H100 80GB HBM3", 81559 * kMiB, 480 * kMiB, 9, 0, 132, 120, 8, 8, 2048, 3350, 0x2330, true,
     &kH100Profiles},
    {"h200", "NVIDIA H200", 143771 * kMiB, 616 * kMiB, 9, 0, 132, 120, 8, 8, 2048, 4800, 0x2335, true, &kH200Profiles},
    {"a100-40", "NVIDIA A100-SXM4-40GB", 40960 * kMiB, 520 * kMiB, 8, 0, 108, 108, 4, 2, 2048, 1555, 0x20b0, false,
     &kA100Profiles},
    {"l4", "NVIDIA L4", 23034 * kMiB, 470 * kMiB, 8, 9, 58, 58, 4, 2, 1536, 300, 0x27b8, false, nullptr},
    {"test16", "NVIDIA Test 16GB", 16384 * kMiB, 400 * kMiB, 9, 0, 132, 120, 8, 8, 2048, 3350, 0x2330, true,
     &kTest16Profiles},
};

void choose_cards(Config& config, const std::string& spec) {
  const std::size_t times = spec.rfind('x');
  const long long count = times == std::string::npos ? 1 : whole_number(std::string_view(spec).substr(times + 1));
  std::string known;
  for (const Model& model : kModels) {
    if (model.key == spec.substr(0, times)) config.model = &model;
    known.append(model.key).append(", ");
  }
  if (config.model == nullptr || count < 1 || count > kMaxGpus) {
    throw std::runtime_error("TRANCHE_SIMULATE is \"" + spec + "\"; use " + known + "or MODELxN for up to " +
                             std::to_string(kMaxGpus) + " cards");
  }
  config.model_number = static_cast<unsigned>(config.model - kModels);
  config.gpus = static_cast<int>(count);
  config.gpm = config.model->has_gpm;
}

void remove_feature(Config& config, const std::string& feature) {
  for (const auto& [name, flag] : {std::pair{"mps", &config.mps},
                                   {"green", &config.green},
                                   {"gpm", &config.gpm},
                                   {"vmm", &config.vmm},
                                   {"xids", &config.xids},
                                   {"recovery-action", &config.recovery_action},
                                   {"mig-rights", &config.mig_rights},
                                   {"idle-profiles", &config.idle_profiles},
                                   {"limit-rights", &config.limit_rights},
                                   {"mps-weights", &config.mps_weights}}) {
    if (feature != name) continue;
    *flag = false;
    return;
  }
  throw std::runtime_error(
      "TRANCHE_SIM_WITHOUT names \"" + feature +
      "\"; use mps, green, gpm, vmm, xids, recovery-action, mig-rights, idle-profiles, limit-rights or mps-weights");
}

void add_feature(Config& config, const std::string& feature) {
  if (feature != "memory-limits" && feature != "mps-v3") {
    throw std::runtime_error("TRANCHE_SIM_WITH names \"" + feature + "\"; use memory-limits or mps-v3");
  }
  (feature == "mps-v3" ? config.mps_v3 : config.memory_limits) = true;
}

}  // namespace

Config Config::from_environment() {
  Config config;
  choose_cards(config, environment("TRANCHE_SIMULATE"));
  for (const std::string& feature : split(environment("TRANCHE_SIM_WITHOUT"), ',')) remove_feature(config, feature);
  for (const std::string& feature : split(environment("TRANCHE_SIM_WITH"), ',')) add_feature(config, feature);
  config.directory = environment("TRANCHE_SIM_DIR");
  if (config.directory.empty()) {
    throw std::runtime_error("TRANCHE_SIM_DIR is not set; set it to a directory for the cards' shared state");
  }
  return config;
}

Config Config::of_cards(unsigned model_number, int gpus, std::string directory) {
  if (model_number >= std::size(kModels) || gpus > kMaxGpus)
    throw std::runtime_error(directory + " holds unknown cards");
  return {
      .model = &kModels[model_number], .model_number = model_number, .gpus = gpus, .directory = std::move(directory)};
}

std::array<unsigned char, 16> Config::uuid(const Site& site) const {
  // The first bytes differ between devices, because CUDA_VISIBLE_DEVICES accepts any unique prefix.
  std::array<unsigned char, 16> bytes{0, 0, 0x51, 0x4d, 't', 'r', 'a', 'n', 'c', 'h', 'e', '-', 's', 'i', 'm', 0};
  bytes[0] = static_cast<unsigned char>(0xa0 + site.gpu);
  bytes[1] = static_cast<unsigned char>(model_number);
  bytes[15] = static_cast<unsigned char>(site.gpu);
  if (site.is_card()) return bytes;
  // A part's UUID follows from the ids, so it comes back when the same layout is made again.
  bytes[0] = static_cast<unsigned char>(0xb0 + site.gpu);
  bytes[2] = static_cast<unsigned char>(site.instance);
  bytes[3] = static_cast<unsigned char>(site.part);
  return bytes;
}

std::string Config::uuid_text(const Site& site) const {
  constexpr std::string_view kDigits = "0123456789abcdef";
  const auto bytes = uuid(site);
  std::string text = site.is_card() ? "GPU" : "MIG";
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += kDigits[bytes[i] >> 4U];
    text += kDigits[bytes[i] & 15U];
  }
  return text;
}

std::vector<int> Config::all_gpus() const {
  std::vector<int> all(gpus);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::string pci_address(int gpu, int domain_digits) {
  char text[32];
  std::snprintf(text, sizeof text, "%0*X:%02X:00.0", domain_digits, 0, pci_bus(gpu));
  return text;
}

int gpu_at_pci_address(const char* address, int gpus) {
  unsigned domain = 0, bus = 0, device = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the numbers are only compared
  if (std::sscanf(address, "%x:%x:%x", &domain, &bus, &device) != 3 || domain != 0 || device != 0) return -1;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    if (pci_bus(gpu) == bus) return gpu;
  }
  return -1;
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

long long whole_number(std::string_view text) {
  long long value = -1;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() && value >= 0 ? value : -1;
}

void complain(const char* message) { std::fprintf(stderr, "simulated GPU: %s\n", message); }

}  // namespace tranche::sim
