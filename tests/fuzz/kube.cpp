// What a pod's author and a cluster's operator write.
#include "kube/plan/claim_config.h"
#include "kube/plan/fractions.h"
#include "kube/plan/nvidia_config.h"
#include "kube/plan/offers.h"
#include "model/codec.h"
#include "target.h"

namespace tranche::kube {
namespace {

using fuzz::require;

Catalogue catalogue_under(const Settings& settings) {
  std::vector<model::GpuReport> cards;
  for (unsigned index = 0; index < 2; ++index)
    cards.push_back({{index, text("GPU-{}", index), "NVIDIA A100", index, 40 * kGiB, 39 * kGiB, {.sms = 108}}});
  return make_catalogue(cards, settings, {});
}

// A line for each annotation. The API server lets only strings through, so no other JSON is tried.
void check_annotations(const std::string& input) {
  static const Catalogue catalogue = catalogue_under(parse_settings("sharing: {way: annotations}", "values"));
  Json pod{{"metadata", {{"name", "pod"}, {"namespace", "team"}, {"uid", "1f"}}},
           {"spec", {{"containers", {{{"name", "main"}}}}}}};
  for (const std::string& line : split(input, "\n")) {
    const std::string key = line.substr(0, line.find(' '));
    pod["metadata"]["annotations"][key.starts_with("tranche/") ? key : cluster::fraction_key("main", key)] =
        line.substr(line.find(' ') + 1);
  }
  if (!cluster::asks_for_fraction(pod, "main")) fail(Code::kInvalid, "it asks for nothing");
  const Lodging lodging = lodge_fraction(pod, "main", catalogue.offers);
  const Allotment& given = lodging.allotment;
  require(kMiB <= given.request_bytes && given.request_bytes <= given.limit_bytes, "a request is within its limit");
  const model::Partition partition = resized(lodging, pod);
  require(std::get<std::uint64_t>(partition.spec.memory_limit) <= given.limit_bytes, "a pod cannot raise its limit");
  fuzz::surely([&] { return read_manifest(model::Document::from_json(encode_manifest(partition), "it").root()); });
}

void check_claim_config(const std::string& input) {
  model::Document::from_json(input, "it");  // for its bound on depth, which the API server has too
  const auto entry = [](const char* source, const Json& parameters) {
    return Json{{"source", source}, {"opaque", {{"driver", cluster::kDriverName}, {"parameters", parameters}}}};
  };
  const Json strict{{"apiVersion", "tranche/v1"}, {"kind", "PartitionConfig"}, {"trust", "untrusted"}};
  const ClaimConfig config =
      read_claim_config({entry("FromClaim", Json::parse(input)), entry("FromClass", strict)}, {"gpu"});
  require(config.trust != model::Trust::kTrusted, "a claim cannot undo its class's distrust");
  require(config.memory_bytes.value_or(kMiB) >= kMiB && config.thread_percent.value_or(1) > 0, "no limit is nothing");
}

void check_plugin_settings(const std::string& input) {
  for (const Offer& offer : catalogue_under(parse_settings(input, "values")).offers)
    require(offer.memory_bytes <= offer.gpu.usable_bytes, "no more is offered than a card has");
}

void check_nvidia_config(const std::string& input) {
  const NvidiaConfig config = parse_nvidia_config(input, "file", std::nullopt);
  for (const auto& [resource, count] : config.replicas) require(count > 0, "a card can be divided by its replicas");
  require(!describe(config).empty(), "it can be described");
}

}  // namespace
}  // namespace tranche::kube

namespace tranche::fuzz {

Targets kube_targets() {
  return {
      {"annotations",
       kube::check_annotations,
       {"gpus.devices a/gpu=GPU-1, 0\ngpu-memory.request 4Gi\ngpu-memory.limit 1e10\ngpu-compute.mode sm-sharing\n"
        "gpu-compute.portion 0.25\ntranche/memory 6Gi\ntranche/priority batch"}},
      {"claim_config",
       kube::check_claim_config,
       {R"({"apiVersion": "tranche/v1", "kind": "PartitionConfig", "priority": "batch", "trust": "trusted"})",
        R"({"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig", "sharing": {"strategy": "MPS",
               "mpsConfig": {"defaultActiveThreadPercentage": 50, "defaultPinnedDeviceMemoryLimit": "4Gi",
               "defaultPerDevicePinnedMemoryLimit": {"0": "2000000000000m"}}}})"}},
      {"plugin_settings",
       kube::check_plugin_settings,
       {"sharing: {way: dra, clients: 4, mig: any}\noverrides: [{gpus: '1', mig: none, reportOnly: true}]"}},
      {"nvidia_config",
       kube::check_nvidia_config,
       {"version: v1\nflags: {migStrategy: mixed}\nsharing:\n  timeSlicing:\n    renameByDefault: true\n"
        "    resources: [{name: nvidia.com/gpu, replicas: 4}]",
        "kind: ConfigMap\ndata:\n  any: '{version: v1, sharing: {mps: {resources: [{name: gpu, replicas: 2}]}}}'"}}};
}

}  // namespace tranche::fuzz
