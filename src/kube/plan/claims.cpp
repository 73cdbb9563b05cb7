#include "kube/plan/claims.h"

#include <algorithm>

#include "kube/plan/claim_config.h"
#include "kube/plan/replicas.h"

namespace tranche::kube {
namespace {

using cluster::at;
using cluster::string_at;

struct Group {
  std::vector<const Json*> results;
  std::set<std::string> containers;

  bool serves(const std::string& request) const {
    return request.empty() || std::ranges::any_of(results, [&](const Json* result) {
             return (string_at(*result, {"request"}) + "/").starts_with(request + "/");
           });
  }
};

std::vector<Group> group_results(const Json& claim, const std::vector<Json>& pods) {
  std::vector<Group> groups;
  const auto join_those = [&](const auto& belongs) -> Group& {
    Group joined;
    std::erase_if(groups, [&](const Group& group) {
      if (!belongs(group)) return false;
      joined.results.insert(joined.results.end(), group.results.begin(), group.results.end());
      joined.containers.insert(group.containers.begin(), group.containers.end());
      return true;
    });
    return groups.emplace_back(std::move(joined));
  };
  for (const Json* result : results_of(claim))
    join_those([&](const Group& group) {
      return group.serves(string_at(*result, {"request"}));
    }).results.push_back(result);
  for (const Json& pod : pods) {
    std::map<std::string, std::vector<std::string>> requests;  // by container
    for (const ClaimUse& use : claim_uses(pod)) {
      if (use.claim == cluster::name_of(claim)) requests[use.container].push_back(use.request);
    }
    for (const auto& entry : requests) {
      join_those([&](const Group& group) {
        return std::ranges::any_of(entry.second, [&](const std::string& request) { return group.serves(request); });
      }).containers.insert(entry.first);
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.results.empty(); });
  return groups;
}

Portion portion_of(const Json& result, const std::vector<Offer>& offers) {
  const std::string device = string_at(result, {"device"});
  if (at(result, {"adminAccess"}) == true)
    fail(Code::kRefused, "adminAccess is not supported, since a partition sees only its own part of a card");
  const auto offer = std::ranges::find(offers, device, &Offer::name);
  if (offer == offers.end() || offer->way != Way::kDra || !offer->healthy)
    fail(Code::kUnavailable, "this node does not offer the device {} now; see its condition TrancheReady",
         quote(device));
  const std::string memory = string_at(result, {"consumedCapacity", "memory"});
  const auto percent = parse_integer<unsigned>(string_at(result, {"consumedCapacity", "compute"}));
  return {&*offer, memory.empty() ? offer->memory_bytes : cluster::parse_memory(memory),
          Share::percent(percent.value_or(0))};
}

void limit_processes(const ClaimConfig& config, const std::vector<Portion>& portions, Lodging& lodging,
                     std::vector<std::string>& warnings) {
  std::map<std::string, std::uint64_t> left = config.memory_by_device;
  std::set<std::uint64_t> limits;
  for (std::size_t i = 0; i < portions.size(); ++i) {
    std::uint64_t bytes = config.memory_bytes.value_or(UINT64_MAX);
    for (const std::string& key : {std::to_string(i), portions[i].offer->id}) {
      if (const auto own = left.extract(key)) bytes = own.mapped();
    }
    limits.insert(bytes);
  }
  if (!left.empty())
    fail(Code::kInvalid, "defaultPerDevicePinnedMemoryLimit: the claim has no device {}", quote(left.begin()->first));
  const std::uint64_t least = *limits.begin();
  if (least == UINT64_MAX) return;
  lodging.partition.spec.pod->process_memory_bytes = least;
  if (limits.size() > 1)
    warnings.push_back(
        text("a process has one memory limit for all its GPUs, and so gets the least: {}", approximate(least)));
  if (least > lodging.allotment.limit_bytes) {
    warnings.push_back(text("the pinned memory limit of {} is above the claim's {}, which binds first",
                            approximate(least), approximate(lodging.allotment.limit_bytes)));
  }
}

void configure(const ClaimConfig& config, const std::vector<Portion>& portions, Lodging& lodging,
               std::vector<std::string>& warnings) {
  const Offer& first = *portions.front().offer;
  const bool alone =
      std::ranges::all_of(portions, [](const Portion& one) { return one.bytes >= one.offer->memory_bytes; });
  model::PartitionSpec& spec = lodging.partition.spec;
  Allotment& allotment = lodging.allotment;
  spec.priority = config.priority;
  spec.trust = config.trust;
  if (spec.trust != model::Trust::kTrusted && !alone) {
    fail(Code::kRefused, "{} work needs a MIG device or a whole card; remove the claim's capacity requests",
         word(spec.trust));
  }
  set_strategy(config.strategy.value_or(alone ? Strategy::kTimeSlicing : first.strategy), alone,
               first.instance.has_value(), spec);
  allotment.compute = allotment.most_compute;
  if (alone) allotment.most_compute = first.compute();
  limit_processes(config, portions, lodging, warnings);
  if (config.thread_percent && alone) spec.pod->process_thread_percent = config.thread_percent;
  // MPS's own limit would hide SMs from the fences that keep the neighbours' requests.
  if (config.thread_percent && !alone) {
    allotment.compute_limit = std::max(allotment.compute, Share::percent(*config.thread_percent));
    warnings.push_back(text("on a shared card, the thread percentage limits the claim's processes together, to {}",
                            spell(allotment.compute_limit)));
  }
  if (config.multi_user == false)
    warnings.emplace_back("multiUser: false is not applied, since one MPS server serves every user of the node");
  if (config.interval) {
    warnings.push_back(
        text("the time slice interval {} is not applied, since it is a setting of the whole card", *config.interval));
  }
}

}  // namespace

std::vector<const Json*> results_of(const Json& claim) {
  std::vector<const Json*> results;
  for (const Json& result : at(claim, {"status", "allocation", "devices", "results"})) {
    if (string_at(result, {"driver"}) == cluster::kDriverName) results.push_back(&result);
  }
  return results;
}

std::string device_key(const Json& result) {
  return text("{} {}/{} {}", string_at(result, {"request"}), string_at(result, {"pool"}), string_at(result, {"device"}),
              string_at(result, {"shareID"}));
}

std::optional<std::vector<std::string>> present_keys(const Json& claim, const std::vector<std::string>& keys) {
  const auto without_share = [](const std::string& key) { return key.substr(0, key.rfind(' ')); };
  std::vector<std::string> present;
  for (const Json* result : results_of(claim)) {
    std::string key = device_key(*result);
    if (std::ranges::count(keys, without_share(key), without_share) > 0) present.push_back(std::move(key));
  }
  if (present.size() != keys.size()) return std::nullopt;
  std::ranges::sort(present);
  return present;
}

std::vector<ClaimUse> claim_uses(const Json& pod) {
  std::map<std::string, std::string> claims;  // by their names in the pod
  for (const Json* list : {&at(pod, {"spec", "resourceClaims"}), &at(pod, {"status", "resourceClaimStatuses"})}) {
    for (const Json& entry : *list) claims[string_at(entry, {"name"})] = string_at(entry, {"resourceClaimName"});
  }
  std::vector<ClaimUse> uses;
  for (const Json* container : cluster::containers_in(at(pod, {"spec"}))) {
    const bool has_replicas = gpu_resources_of(*container) > 0;
    for (const Json& use : at(*container, {"resources", "claims"})) {
      uses.push_back({string_at(*container, {"name"}), claims[string_at(use, {"name"})], string_at(use, {"request"}),
                      has_replicas});
    }
  }
  return uses;
}

bool uses_claim(const Json& pod, const std::string& space, const std::string& claim) {
  return cluster::namespace_of(pod) == space && std::ranges::count(claim_uses(pod), claim, &ClaimUse::claim) > 0;
}

std::string claim_path(const std::string& space, const std::string& name) {
  return text("{}/namespaces/{}/resourceclaims/{}", cluster::kResourceApi, space, name);
}

std::vector<Lodging> lodge_claim(const Json& claim, const std::vector<Json>& pods, const std::vector<Offer>& offers,
                                 std::vector<std::string>& warnings) {
  std::vector<Lodging> lodgings;
  for (const Group& group : group_results(claim, pods)) {
    std::vector<Portion> portions;
    std::set<std::string> requests, devices;
    for (const Json* result : group.results) {
      portions.push_back(portion_of(*result, offers));
      requests.insert(string_at(*result, {"request"}));
      devices.insert(device_key(*result));
    }
    Lodging lodging = lodge(text("claim-{}-{}", cluster::uid_of(claim), lodgings.size()), pods.front(),
                            group.containers.size() == 1 ? *group.containers.begin() : "", portions, warnings);
    lodging.allotment.source = cluster::name_of(claim);
    lodging.allotment.claim_uid = cluster::uid_of(claim);
    lodging.allotment.devices.assign(devices.begin(), devices.end());
    configure(read_claim_config(at(claim, {"status", "allocation", "devices", "config"}), requests), portions, lodging,
              warnings);
    lodgings.push_back(std::move(lodging));
  }
  return lodgings;
}

}  // namespace tranche::kube
