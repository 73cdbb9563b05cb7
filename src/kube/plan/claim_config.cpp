#include "kube/plan/claim_config.h"

#include <algorithm>

namespace tranche::kube {
namespace {

using cluster::Json;
using model::Field;

std::uint64_t whole_mib(const std::string& quantity) { return down_to_mib(cluster::parse_memory(quantity)); }

void read_mps(const Field& mps, ClaimConfig& config) {
  mps.allow({"defaultActiveThreadPercentage", "defaultPinnedDeviceMemoryLimit", "defaultPerDevicePinnedMemoryLimit",
             "multiUser"});
  if (const auto many = mps.find("multiUser")) config.multi_user = many->boolean();
  if (const auto percent = mps.find("defaultActiveThreadPercentage"))
    config.thread_percent = percent->integer(1U, 100U);
  if (const auto limit = mps.find("defaultPinnedDeviceMemoryLimit")) config.memory_bytes = limit->parse(whole_mib);
  if (const auto limits = mps.find("defaultPerDevicePinnedMemoryLimit")) {
    for (const auto& [device, limit] : limits->entries()) config.memory_by_device[device] = limit.parse(whole_mib);
  }
}

void read_nvidias(const Field& root, ClaimConfig& config) {
  root.allow({"apiVersion", "kind", "sharing"});
  const auto sharing = root.find("sharing");
  if (!sharing) return;
  sharing->allow({"strategy", "timeSlicingConfig", "mpsConfig"});
  const bool is_mps = (*sharing)["strategy"].parse([](const std::string& word) {
    return model::index_of_word(word, {"MPS", "TimeSlicing"}) == 0;
  });
  if (const auto other = sharing->find(is_mps ? "timeSlicingConfig" : "mpsConfig"))
    other->reject("this is for the other strategy; remove it");
  config = {config.priority, config.trust, is_mps ? Strategy::kMps : Strategy::kTimeSlicing};
  if (const auto mps = sharing->find("mpsConfig")) read_mps(*mps, config);
  if (const auto turns = sharing->find("timeSlicingConfig")) {
    turns->allow({"interval"});
    const auto interval = turns->find("interval");
    const auto is_special = [](const std::string& word) {
      return model::index_of_word(word, {"Default", "Short", "Medium", "Long"}) > 0;
    };
    if (interval && interval->parse(is_special)) config.interval = interval->string();
  }
}

void read_parameters(const Json& parameters, const std::string& source, ClaimConfig& config) {
  const auto document = model::Document::from_json(cluster::dump(parameters), source);
  const Field root = document.root();
  const std::string kind = text("{} {}", root["apiVersion"].string(), root["kind"].string());
  if (kind == "resource.nvidia.com/v1beta1 GpuConfig" || kind == "resource.nvidia.com/v1beta1 MigDeviceConfig")
    return read_nvidias(root, config);
  if (kind != "tranche/v1 PartitionConfig") {
    root.reject(
        text("{} is unknown; use tranche/v1 PartitionConfig, or resource.nvidia.com/v1beta1 GpuConfig or "
             "MigDeviceConfig",
             quote(kind)));
  }
  root.allow({"apiVersion", "kind", "priority", "trust"});
  if (const auto priority = root.find("priority"))
    config.priority = priority->parse(model::parse_word<model::Priority>);
  if (const auto trust = root.find("trust"))
    config.trust = std::max(config.trust, trust->parse(model::parse_word<model::Trust>));
}

bool is_for(const Json& entry, const std::set<std::string>& requests) {
  const Json& named = cluster::at(entry, {"requests"});
  // A name stands for its subrequests too.
  return named.empty() || std::ranges::any_of(requests, [&](const std::string& request) {
           return std::ranges::any_of(
               named, [&](const Json& name) { return (request + "/").starts_with(name.get<std::string>() + "/"); });
         });
}

}  // namespace

ClaimConfig read_claim_config(const Json& entries, const std::set<std::string>& requests) {
  ClaimConfig config;
  for (const bool of_class : {true, false}) {
    for (const Json& entry : entries) {
      if ((cluster::string_at(entry, {"source"}) == "FromClass") != of_class || !is_for(entry, requests) ||
          cluster::string_at(entry, {"opaque", "driver"}) != cluster::kDriverName) {
        continue;
      }
      read_parameters(cluster::at(entry, {"opaque", "parameters"}),
                      of_class ? "the class's config" : "the claim's config", config);
    }
  }
  return config;
}

}  // namespace tranche::kube
