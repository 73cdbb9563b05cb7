#include "kube/plan/slices.h"

#include "base/state_directory.h"
#include "kube/plan/labels.h"

namespace tranche::kube {
namespace {

Json amount(unsigned count) { return {{"value", std::to_string(count)}}; }

// Three numbers with no zeroes in front.
std::optional<std::string> semantic(const std::string& version) {
  std::vector<std::string> numbers = split(version, ".");
  if (numbers.empty()) return std::nullopt;
  numbers.resize(3, "0");
  for (std::string& number : numbers) {
    const std::optional<unsigned> value = parse_integer<unsigned>(number);
    if (!value) return std::nullopt;
    number = std::to_string(*value);
  }
  return join(numbers, ".");
}

Json attributes_of(const Offer& offer) {
  constexpr std::size_t kLongestValue = 64;
  const model::Gpu& gpu = offer.gpu;
  const std::optional<Offer::Instance>& instance = offer.instance;
  // A selector that names a missing attribute is an error for the whole claim, so a card has an empty profile.
  const std::pair<const char*, std::string> words[] = {{"type", instance ? "mig" : "gpu"},
                                                       {"uuid", instance ? instance->uuid : gpu.uuid},
                                                       {"parentUUID", instance ? gpu.uuid : ""},
                                                       {"profile", instance ? instance->profile : ""},
                                                       {"productName", gpu.model},
                                                       {"architecture", architecture_of(gpu)}};
  Json attributes{{"index", {{"int", gpu.index}}}, {"tranche/enforced", {{"bool", true}}}};
  for (const auto& [name, value] : words) attributes[name]["string"] = value.substr(0, kLongestValue);
  for (const auto& [name, value] :
       {std::pair("cudaComputeCapability", gpu.compute_capability), std::pair("driverVersion", gpu.driver_version),
        std::pair("cudaDriverVersion", gpu.cuda_version)}) {
    if (const auto version = semantic(value)) attributes[name]["version"] = *version;
  }
  return attributes;
}

// What an instance takes of its card, which also shows how much of each the card has.
Json counters_of(const Offer::Instance& instance, Json& card) {
  const model::MigProfile& shape = *instance.shape;
  Json taken{{"compute-slices", amount(shape.compute_slices)}};
  const auto so_far = parse_integer<unsigned>(cluster::string_at(card, {"compute-slices", "value"}));
  card["compute-slices"] = amount(std::max(so_far.value_or(0), shape.compute_slices));
  for (unsigned slice = instance.start; slice < instance.start + shape.memory_slices; ++slice)
    taken[text("memory-slice-{}", slice)] = card[text("memory-slice-{}", slice)] = amount(1);
  if (shape.most < shape.starts.size()) {
    taken[text("profile-{}", shape.id)] = amount(1);
    card[text("profile-{}", shape.id)] = amount(shape.most);
  }
  return taken;
}

// A claim that names no amount gets all of the memory, and no guarantee of compute.
void make_consumable(const Offer& offer, Json& device) {
  Json& capacity = device["capacity"];
  device["allowMultipleAllocations"] = true;
  capacity["memory"]["requestPolicy"] = {{"default", capacity["memory"]["value"]},
                                         {"validRange", {{"min", "1Mi"}, {"step", "1Mi"}}}};
  capacity["compute"] = amount(100);
  capacity["compute"]["requestPolicy"] = {{"default", "0"}, {"validRange", {{"min", "0"}, {"step", "1"}}}};
  capacity["clients"] = amount(offer.clients);
  capacity["clients"]["requestPolicy"] = {{"default", "1"}, {"validValues", Json::array({"1"})}};
}

}  // namespace

std::map<std::string, Json> slice_specs(const std::string& node, const std::vector<Offer>& offers, const Gates& gates) {
  std::map<unsigned, Json> devices, counters;
  for (const Offer& offer : offers) {
    if (offer.way != Way::kDra || !offer.healthy) continue;
    Json device{{"name", offer.name}, {"attributes", attributes_of(offer)}};
    device["capacity"]["memory"]["value"] = text("{}Mi", offer.memory_bytes / kMiB);
    if (offer.instance) device["capacity"]["multiprocessors"] = amount(offer.sms);
    if (offer.overlaps) {
      device["consumesCounters"].push_back(
          {{"counterSet", "card"}, {"counters", counters_of(*offer.instance, counters[offer.gpu.index])}});
    }
    if (!offer.instance && gates.consumable_capacity) make_consumable(offer, device);
    devices[offer.gpu.index].push_back(std::move(device));
  }

  constexpr std::size_t kLongestStem = 200;  // of the 253 that a name may have
  const std::string stem = node.size() <= kLongestStem ? node : digest(node);
  std::map<std::string, Json> specs;
  for (auto& [gpu, list] : devices) {
    const std::string name = text("{}-tranche-gpu-{}", stem, gpu);
    const bool apart = counters.contains(gpu) && gates.counters_apart;
    const Json common{{"driver", cluster::kDriverName},
                      {"nodeName", node},
                      {"pool", {{"name", text("{}/gpu-{}", stem, gpu)}, {"resourceSliceCount", apart ? 2 : 1}}}};
    (specs[name] = common)["devices"] = std::move(list);
    if (!counters.contains(gpu)) continue;
    Json& holder = apart ? specs[name + "-counters"] = common : specs[name];
    holder["sharedCounters"].push_back({{"name", "card"}, {"counters", counters[gpu]}});
  }
  return specs;
}

void learn_gates(const Json& sent, const Json& returned, Gates& gates) {
  const auto has = [](const Json& spec, const char* field) {
    const Json& devices = cluster::at(spec, {"devices"});
    return spec.contains(field) || (!devices.empty() && devices.front().contains(field));
  };
  const auto dropped = [&](const char* field) { return has(sent, field) && !has(returned, field); };
  if (dropped("allowMultipleAllocations")) gates.consumable_capacity = false;
  if (dropped("consumesCounters") || dropped("sharedCounters")) gates.partitionable_devices = false;
}

}  // namespace tranche::kube
