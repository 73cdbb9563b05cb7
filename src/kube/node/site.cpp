#include "kube/node/site.h"

#include <algorithm>

#include "base/environment.h"
#include "base/file.h"

namespace tranche::kube {
namespace {

std::string label_of(const cluster::Json& node, const char* key) {
  return cluster::string_at(node, {"metadata", "labels", key});
}

}  // namespace

Site::Site()
    : node(required_variable("NODE_NAME")),
      own_namespace(required_variable("POD_NAMESPACE")),
      listen(required_variable("TRANCHE_LISTEN")),
      cdi_on_host(required_variable("TRANCHE_CDI_ON_HOST")),
      cri_socket(required_variable("TRANCHE_CRI_SOCKET")),
      nri_socket(required_variable("TRANCHE_NRI_SOCKET")),
      mps_revision(required_variable("TRANCHE_MPS_REVISION")) {}

std::string required_variable(const char* name) {
  const std::optional<std::string> value = variable(name);
  if (!value) fail(Code::kInvalid, "{} is not set; tranche-kube runs in the pods of its Helm chart", name);
  return *value;
}

std::string required_file(const std::string& path) {
  std::optional<std::string> content = read_file(path, kMiB + 1);
  if (!content) fail_errno("read", path);
  if (content->size() > kMiB) fail(Code::kInvalid, "{} is larger than 1 MiB", path);
  return std::move(*content);
}

Settings load_settings() { return parse_settings(required_file(kSettingsFile), "the chart's values"); }

std::optional<NvidiaConfig> load_nvidia_config(const Settings& settings, const cluster::Json& node) {
  if (!settings.nvidia_config) return std::nullopt;
  const std::string label = label_of(node, "nvidia.com/device-plugin.config");
  const std::optional<std::string> key = label.empty() ? settings.nvidia_config_key : label;
  const std::string& path = *settings.nvidia_config;
  std::vector<std::string> keys = list_directory(path);
  if (keys.empty()) return parse_nvidia_config(required_file(path), "nvidiaConfig", key);
  std::erase_if(keys, [](const std::string& name) { return name.starts_with(".."); });  // the kubelet's own
  std::ranges::sort(keys);
  const std::string chosen = choose_key(keys, key, "the ConfigMap");
  return parse_nvidia_config(required_file(text("{}/{}", path, chosen)), chosen, std::nullopt);
}

bool has_mig_manager(const cluster::Json& node) {
  const std::string deploy = label_of(node, "nvidia.com/gpu.deploy.mig-manager");
  return deploy.empty() ? !label_of(node, "nvidia.com/mig.config").empty() : deploy != "false";
}

}  // namespace tranche::kube
