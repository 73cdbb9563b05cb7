#include "kube/plan/labels.h"

#include <algorithm>
#include <cctype>
#include <set>

namespace tranche::kube {
namespace {

std::string label_value(std::string words) {
  constexpr std::size_t kLongest = 63;
  std::ranges::replace_if(
      words, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; }, '-');
  words = join(split(words, "-"), "-").substr(0, kLongest);
  return words.substr(0, words.find_last_not_of("-.") + 1);
}

void add_version(Labels& labels, const std::string& prefix, const std::string& version) {
  const std::vector<std::string> numbers = split(version, ".");
  auto number = numbers.begin();
  for (const char* part : {"major", "minor", "revision"}) {
    if (number != numbers.end()) labels[prefix + part] = *number++;
  }
}

void add_mig(Labels& labels, const std::vector<Offer>& offers) {
  std::set<std::string> profiles;
  for (const Offer& offer : offers) {
    if (!offer.instance) continue;
    const std::string profile = label_value(join(split(offer.instance->profile, "+"), "."));
    profiles.insert(profile);
    labels["nvidia.com/gpu.mig-partition-" + profile] = "true";
    if (!offer.resource.empty())
      labels["nvidia.com/mig.strategy"] = offer.resource.starts_with(kGpuResource) ? "single" : "mixed";
  }
  // A pod that selects this asks for any nvidia.com/gpu, so they must all be of that size.
  if (profiles.size() == 1 &&
      std::ranges::all_of(offers, [](const Offer& offer) { return offer.instance.has_value(); }))
    labels["cloud.google.com/gke-gpu-partition-size"] = *profiles.begin();
}

}  // namespace

std::string architecture_of(const model::Gpu& gpu) {
  constexpr std::pair<std::string_view, std::string_view> kByCapability[] = {
      {"6.", "Pascal"}, {"7.5", "Turing"}, {"7.", "Volta"},      {"8.9", "Ada Lovelace"},
      {"8.", "Ampere"}, {"9.", "Hopper"},  {"10.", "Blackwell"}, {"12.", "Blackwell"}};
  for (const auto& [start, name] : kByCapability) {
    if (gpu.compute_capability.starts_with(start)) return std::string(name);
  }
  return {};
}

Labels node_labels(const std::vector<Offer>& offers) {
  if (offers.empty()) return {};
  const Offer& first = offers.front();
  const bool shared = first.replicas() > 1;
  const bool as_instances = first.instance && first.resource.starts_with(kGpuResource);
  std::string product = first.gpu.model;
  if (as_instances) product += " MIG " + first.instance->profile;
  if (shared && !first.resource.ends_with(".shared")) product += " SHARED";
  std::set<std::string> devices;
  for (const Offer& offer : offers) devices.insert(as_instances ? offer.id : offer.gpu.uuid);
  // The scheduler that writes the annotations shares out all that this label says.
  const bool is_exact = first.way == Way::kAnnotations || as_instances;

  Labels labels{
      {"nvidia.com/gpu.present", "true"},
      {"nvidia.com/gpu.product", label_value(product)},
      {"nvidia.com/gpu.family", label_value(lower(architecture_of(first.gpu)))},
      {"nvidia.com/gpu.count", std::to_string(devices.size())},
      {"nvidia.com/gpu.memory", std::to_string((is_exact ? first.memory_bytes : first.gpu.total_bytes) / kMiB)},
      {"nvidia.com/gpu.replicas", std::to_string(std::max(first.replicas(), 1U))},
      {"nvidia.com/gpu.sharing-strategy", shared ? word(first.strategy) : "none"},
      {"nvidia.com/cuda.driver-version.full", label_value(first.gpu.driver_version)},
      {"nvidia.com/cuda.runtime-version.full", first.gpu.cuda_version}};
  add_version(labels, "nvidia.com/gpu.compute.", first.gpu.compute_capability);
  add_version(labels, "nvidia.com/cuda.driver-version.", label_value(first.gpu.driver_version));
  add_version(labels, "nvidia.com/cuda.runtime-version.", first.gpu.cuda_version);
  add_mig(labels, offers);
  std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
  return labels;
}

}  // namespace tranche::kube
