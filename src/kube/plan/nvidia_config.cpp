#include "kube/plan/nvidia_config.h"

#include <algorithm>

namespace tranche::kube {
namespace {

using model::Field;

// The flags that are left out say how NVIDIA's own plugin works, and not what a pod gets.
void read_flags(const Field& flags, NvidiaConfig& config) {
  if (const auto strategy = flags.find("migStrategy")) {
    config.mixed_mig = strategy->parse([](const std::string& word) {
      return model::index_of_word(word, {"mixed", "single", "none"}) == 0;
    });
  }
  for (const char* extra : {"gdrcopyEnabled", "gdsEnabled", "mofedEnabled"}) {
    if (const auto flag = flags.find(extra); flag && flag->boolean()) config.unused.push_back(flag->place());
  }
}

void read_resource(const Field& resource, NvidiaConfig& config) {
  resource.allow({"name", "rename", "devices", "replicas"});
  std::string name = resource["name"].string();
  if (name.find('/') == std::string::npos) name.insert(0, "nvidia.com/");
  if (name != kGpuResource && !name.starts_with("nvidia.com/mig-"))
    resource["name"].reject("expected nvidia.com/gpu, or a MIG resource like nvidia.com/mig-1g.10gb");
  if (!config.replicas.emplace(name, resource["replicas"].integer(1U, kMostClients)).second)
    resource["name"].reject("it is there twice");
  // NVIDIA's plugin passes over these two, so honouring them would change what a cluster offers.
  if (const auto rename = resource.find("rename")) config.unused.push_back(rename->place());
  if (const auto devices = resource.find("devices"); devices && !(devices->is_scalar() && devices->string() == "all"))
    config.unused.push_back(devices->place());
}

void read_strategy(const Field& sharing, NvidiaConfig& config) {
  sharing.allow({"timeSlicing", "mps"});
  const auto used = [&](const char* key) {
    const auto block = sharing.find(key);
    return block && !block->entries().empty() ? block : std::nullopt;
  };
  const auto turns = used("timeSlicing"), mps = used("mps");
  if (turns && mps) sharing.reject("it has both timeSlicing and mps; keep one");
  if (!turns && !mps) return;
  const Field& block = mps ? *mps : *turns;
  block.allow({"renameByDefault", "failRequestsGreaterThanOne", "resources"});
  config.strategy = mps ? Strategy::kMps : Strategy::kTimeSlicing;
  const auto rename = block.find("renameByDefault"), one = block.find("failRequestsGreaterThanOne");
  config.rename = rename && rename->boolean();
  config.one_at_most = one ? one->boolean() : mps.has_value();
  for (const Field& resource : block["resources"].items()) read_resource(resource, config);
}

NvidiaConfig read_bare(const Field& root) {
  root.allow({"version", "flags", "resources", "sharing", "imex"});
  if (const auto version = root.find("version"); version && version->string() != "v1") version->reject("expected v1");
  NvidiaConfig config;
  if (const auto flags = root.find("flags")) read_flags(*flags, config);
  if (const auto sharing = root.find("sharing")) read_strategy(*sharing, config);
  for (const char* key : {"resources", "imex"}) {
    if (const auto block = root.find(key); block && !block->entries().empty()) config.unused.push_back(block->place());
  }
  return config;
}

}  // namespace

std::string describe(const NvidiaConfig& config) {
  std::string lines = config.replicas.empty() ? "nothing is shared\n" : "";
  for (const auto& [resource, count] : config.replicas) {
    lines += text("{}{}: {} replicas by {}{}\n", resource, config.rename && count > 1 ? ".shared" : "", count,
                  word(config.strategy), config.one_at_most ? ", and one at most for a container" : "");
  }
  if (config.mixed_mig) lines += "each MIG profile is a resource of its own\n";
  for (const std::string& place : config.unused) lines += text("no effect: {}\n", place);
  return lines;
}

std::string choose_key(const std::vector<std::string>& keys, const std::optional<std::string>& wanted,
                       const std::string& source) {
  if (!wanted && keys.size() == 1) return keys.front();
  if (std::ranges::count(keys, wanted.value_or("default")) > 0) return wanted.value_or("default");
  fail(Code::kInvalid,
       "{} has no configuration {}; choose one of [{}] with the chart's nvidiaConfig.default or the node's label "
       "nvidia.com/device-plugin.config",
       source, quote(wanted.value_or("default")), join(keys, ", "));
}

NvidiaConfig parse_nvidia_config(const std::string& yaml, const std::string& source,
                                 const std::optional<std::string>& key) {
  const auto document = model::Document::from_yaml(yaml, source);
  const Field root = document.root();
  if (!root.is_map()) root.reject("expected the configuration of NVIDIA's device plugin, or a ConfigMap with one");
  if (!root.find("kind")) return read_bare(root);
  std::vector<std::string> keys;
  for (const auto& [name, field] : root["data"].entries()) {
    // Errors repeat these as they are.
    if (quote(name) != '"' + name + '"')
      field.reject("no ConfigMap has such a key; use letters, digits, '-', '_' and '.'");
    keys.push_back(name);
  }
  const std::string chosen = choose_key(keys, key, source);
  return read_bare(model::Document::from_yaml(root["data"][chosen].string(), text("{} in {}", chosen, source)).root());
}

}  // namespace tranche::kube
