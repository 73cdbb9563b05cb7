#include "kube/node/surroundings.h"

#include <algorithm>

#include "base/socket.h"

namespace tranche::kube {
namespace {

using model::Verdict;

// /var/run is a link to /run.
std::string canonical_directory(const std::string& path) {
  const std::string plain = "/" + join(split(path, "/"), "/");
  return plain.starts_with("/var/run/") ? plain.substr(4) : plain;
}

std::vector<std::string> listeners_in(const std::string& directory, std::string_view prefix) {
  std::vector<std::string> names;
  for (const std::string& name : list_directory(directory)) {
    if (!name.starts_with(prefix) || !name.ends_with(".sock")) continue;
    try {
      if (connect_socket(text("{}/{}", directory, name), Patience::kNone)) names.push_back(name);
    } catch (const Error&) {
      names.push_back(name);  // it is too busy to accept
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

model::Check check_cdi(const std::string& runtime, const Json& config, const std::string& directory) {
  const auto failed = [&](const std::string& why) {
    return model::Check{"CDI", Verdict::kFailed,
                        text("{} would start pods without their GPUs, since {}", runtime, why)};
  };
  if (runtime.starts_with("cri-o:")) return {"CDI", Verdict::kOk, runtime + " has it"};
  if (!runtime.starts_with("containerd:"))
    return {"CDI", Verdict::kWarning, text("it is not known whether the runtime {} has it", quote(runtime))};
  // The version is "Unknown" while containerd restarts.
  const std::vector<std::string> words = split(runtime, ":/.v");
  if (words.size() >= 3 && words[1] == "1" && parse_integer<unsigned>(words[2]) < 7U)
    return failed("CDI came in 1.7; upgrade it");
  if (!config.is_object())
    return {"CDI", Verdict::kWarning, "containerd does not say whether it is on; check the chart's host.criSocket"};
  if (cluster::at(config, {"enableCDI"}) == false)
    return failed("CDI is off; set enable_cdi = true in its configuration");
  const Json& directories = cluster::at(config, {"cdiSpecDirs"});
  const auto is_ours = [&](const Json& one) {
    return one.is_string() && canonical_directory(one.get<std::string>()) == canonical_directory(directory);
  };
  if (directories.is_array() && std::ranges::none_of(directories, is_ours))
    return failed(text("it does not read {}; set the chart's host.cdiDirectory to one of {}", directory,
                       cluster::dump(directories)));
  return {"CDI", Verdict::kOk, text("{} reads {}", runtime, directory)};
}

model::Check check_gates(const Gates& gates) {
  std::vector<std::string> lines;
  if (!gates.consumable_capacity)
    lines.emplace_back("DRAConsumableCapacity is off, so each claim gets a whole card, whatever capacity it asks for");
  if (!gates.partitionable_devices)
    lines.emplace_back("DRAPartitionableDevices is off, so only the smallest MIG profile is offered");
  if (lines.empty()) return {"DRA", Verdict::kOk, "the API server keeps every field of the slices"};
  return {"DRA", Verdict::kWarning, join(lines, "; ")};
}

Rivals find_rivals(const std::string& device_plugins, const std::string& plugin_registry) {
  return {listeners_in(device_plugins, "nvidia"), join(listeners_in(plugin_registry, cluster::kDriverName), ", ")};
}

bool Rivals::has(const std::string& resource) const {
  return std::ranges::any_of(device_plugin, [&](const std::string& socket) {
    if (socket.starts_with("nvidiaGPU")) return resource == kGpuResource;  // GKE's
    return socket == text("nvidia-{}.sock", resource.substr(resource.find('/') + 1));
  });
}

model::Check yield_to(const Rivals& rivals, std::vector<Offer>& offers) {
  const char* const name = "NVIDIA's plugins";
  if (rivals.device_plugin.empty() && rivals.dra_driver.empty()) return {name, Verdict::kOk, "none runs on this node"};
  const auto is_only_annotated = [](const Offer& offer) {
    return offer.way == Way::kAnnotations && offer.resource.empty();
  };
  if (rivals.dra_driver.empty() && std::ranges::all_of(offers, is_only_annotated))
    return {name, Verdict::kOk, "its device plugin counts the cards, and Tranche only follows the annotations"};
  offers.clear();
  if (!rivals.dra_driver.empty()) {
    return {
        name, Verdict::kFailed,
        text("its DRA driver answers at {}, so Tranche offers nothing; keep that off this node", rivals.dra_driver)};
  }
  return {name, Verdict::kFailed,
          text("its device plugin answers at {}, so Tranche offers nothing; keep that off this node, which "
               "under the GPU Operator takes the label nvidia.com/gpu.deploy.device-plugin=false",
               join(rivals.device_plugin, ", "))};
}

}  // namespace tranche::kube
