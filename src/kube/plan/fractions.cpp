#include "kube/plan/fractions.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/state_directory.h"

namespace tranche::kube {
namespace {

constexpr const char* kDevices = "gpus.devices";

std::uint64_t rounded_up(const std::string& quantity) { return up_to_mib(cluster::parse_memory(quantity)); }

Strategy parse_mode(const std::string& spelling) {
  return model::index_of_word(spelling, {"time-slicing", "sm-sharing"}) == 0 ? Strategy::kTimeSlicing : Strategy::kMps;
}

Share parse_portion(const std::string& spelling) {
  const double portion = parse_real(spelling).value_or(0);
  if (!(portion > 0 && portion <= 1)) fail(Code::kInvalid, "{} is not a number above 0 and up to 1", quote(spelling));
  return Share::percent(std::max(1L, std::lround(portion * 100)));
}

std::vector<Portion> parse_devices(const std::string& list, const std::vector<Offer>& offers) {
  std::vector<Portion> portions;
  // Where its cluster uses CDI, KAI writes each as VENDOR/CLASS=NAME.
  for (const std::string& entry : split(list, ", ")) {
    const std::string name = entry.substr(entry.find('=') + 1);
    const auto offer = std::ranges::find_if(offers, [&](const Offer& one) {
      return one.way == Way::kAnnotations && (one.gpu.uuid == name || parse_integer<unsigned>(name) == one.gpu.index);
    });
    if (offer == offers.end())
      fail(Code::kInvalid, "{} is not a GPU that this node offers by annotations", quote(entry));
    if (!offer->healthy)
      fail(Code::kUnavailable, "GPU {} is withdrawn; see the node's condition TrancheReady", offer->gpu.index);
    if (std::ranges::count(portions, &*offer, &Portion::offer) == 0) portions.push_back({&*offer});
  }
  if (portions.empty()) fail(Code::kInvalid, "it names no GPU");
  return portions;
}

}  // namespace

std::string partition_of_fraction(const Json& pod, const std::string& container) {
  return "fraction-" + digest(text("{} {}", cluster::uid_of(pod), container));
}

Lodging lodge_fraction(const Json& pod, const std::string& container, const std::vector<Offer>& offers) {
  const auto key = [&](const char* setting) { return cluster::fraction_key(container, setting); };
  const auto read = [&](const char* setting, const auto& parser) {
    return cluster::parsed_annotation(pod, key(setting), parser);
  };
  const auto request = read(cluster::kFractionRequest, rounded_up), limit = read(cluster::kFractionLimit, rounded_up);
  if (request && limit && *request > *limit)
    fail(Code::kInvalid, "{} is above {}", key(cluster::kFractionRequest), key(cluster::kFractionLimit));
  const Strategy strategy = read("gpu-compute.mode", parse_mode).value_or(Strategy::kTimeSlicing);
  const Share portion = read("gpu-compute.portion", parse_portion).value_or(kWholeShare);
  const auto portions = read(kDevices, [&](const std::string& list) { return parse_devices(list, offers); });
  if (!portions) fail(Code::kInvalid, "{} is missing; use a scheduler that writes it, such as KAI", key(kDevices));

  std::vector<std::string> none;
  Lodging lodging = lodge(partition_of_fraction(pod, container), pod, container, *portions, none);
  Allotment& allotment = lodging.allotment;
  allotment.request_bytes = request ? *request : limit.value();
  allotment.limit_bytes = limit.value_or(allotment.request_bytes);
  for (const Portion& one : *portions) {
    // A limit is only a ceiling, so one above the card's size is the card's.
    allotment.limit_bytes = std::min(allotment.limit_bytes, std::max(one.offer->memory_bytes, allotment.request_bytes));
    allotment.devices.push_back(one.offer->id);
  }
  std::ranges::sort(allotment.devices);
  allotment.compute_limit = portion;
  set_strategy(strategy, false, false, lodging.partition.spec);
  return lodging;
}

std::vector<Census::Stray> Census::take(Part part) {
  so_far_.pods.merge(part.pods);
  so_far_.uncapped.insert(so_far_.uncapped.end(), part.uncapped.begin(), part.uncapped.end());
  if (part.more) return {};
  const Part whole = std::exchange(so_far_, {});
  std::vector<Stray> strays;
  for (const Container& container : whole.uncapped) {
    const auto pod = whole.pods.find(container.sandbox);
    if (pod != whole.pods.end() && cluster::asks_for_fraction(pod->second, container.name))
      strays.push_back({pod->second, container});
  }
  return strays;
}

}  // namespace tranche::kube
