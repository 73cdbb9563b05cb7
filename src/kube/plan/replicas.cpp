#include "kube/plan/replicas.h"

#include <algorithm>

#include "base/state_directory.h"

namespace tranche::kube {
namespace {

std::string device_of(const std::string& id) { return id.substr(0, id.find("::")); }

std::vector<Portion> portions_of(const ReplicaIds& ids, const std::vector<Offer>& offers) {
  if (ids.empty()) fail(Code::kInvalid, "the kubelet names no device");
  std::vector<Portion> portions;
  for (const std::string& id : ids) {
    const auto offer = std::ranges::find(offers, device_of(id), &Offer::id);
    if (offer == offers.end() || offer->replicas() == 0)
      fail(Code::kRefused, "this node no longer offers {}; delete the pod, so that it is placed again", quote(id));
    if (ids.size() > 1 && offer->one_at_most)
      fail(Code::kRefused, "failRequestsGreaterThanOne allows a container one {}, not {}", offer->resource, ids.size());
    portions.push_back({&*offer, offer->replica_bytes(), {offer->compute().basis_points / offer->replicas()}});
  }
  return portions;
}

ReplicaIds spread(const ReplicaIds& available, ReplicaIds chosen, std::size_t count) {
  std::map<std::string, ReplicaIds> left;
  for (const std::string& id : available) {
    if (std::ranges::count(chosen, id) == 0) left[device_of(id)].push_back(id);
  }
  while (chosen.size() < count && !left.empty()) {
    const auto best = std::ranges::min_element(left, {}, [&](const auto& device) {
      return std::pair(std::ranges::count(chosen, device.first, device_of), -std::ssize(device.second));
    });
    chosen.push_back(best->second.back());
    best->second.pop_back();
    if (best->second.empty()) left.erase(best);
  }
  return chosen;
}

}  // namespace

std::string replica_id(const Offer& offer, unsigned number) { return text("{}::{}", offer.id, number); }

bool is_replica_id(const std::string& id) {
  return (id.starts_with("GPU-") || id.starts_with("MIG-")) && id != device_of(id);
}

unsigned gpu_resources_of(const Json& container) {
  unsigned count = 0;
  for (const auto& limit : cluster::at(container, {"resources", "limits"}).items()) {
    const std::string& name = limit.key();
    const bool is_gpu =
        name == kGpuResource || name == text("{}.shared", kGpuResource) || name.starts_with("nvidia.com/mig-");
    if (is_gpu && limit.value() != "0") ++count;
  }
  return count;
}

std::string partition_of_replicas(ReplicaIds ids) {
  std::ranges::sort(ids);
  return "replica-" + digest(join(ids, " "));
}

ReplicaIds prefer_replicas(const ReplicaIds& available, const ReplicaIds& required, std::size_t count,
                           const std::vector<Offer>& offers) {
  const auto instance_of = [&](const std::string& id) {
    const auto offer = std::ranges::find(offers, device_of(id), &Offer::id);
    return offer != offers.end() && offer->instance ? offer->id : "";
  };
  std::map<std::string, ReplicaIds> by_instance;  // the whole cards come first
  for (const std::string& id : available) by_instance[instance_of(id)].push_back(id);
  const ReplicaIds* best = nullptr;
  for (const auto& [instance, ids] : by_instance) {
    const bool will_do =
        count > 1 && ids.size() >= count && std::ranges::count(required, instance, instance_of) == std::ssize(required);
    if (will_do && (best == nullptr || ids.size() > best->size())) best = &ids;
    if (will_do && instance.empty()) break;
  }
  return spread(best != nullptr ? *best : available, required, count);
}

Lodging lodge_replicas(ReplicaIds ids, const Json& pod, const std::string& container, const std::vector<Offer>& offers,
                       std::vector<std::string>& warnings) {
  for (const Json* one : cluster::containers_in(cluster::at(pod, {"spec"}))) {
    if (cluster::string_at(*one, {"name"}) == container && gpu_resources_of(*one) > 1)
      fail(Code::kRefused, "the container {} asks for two kinds of GPU, and can be in only one partition", container);
  }
  std::ranges::sort(ids);
  const std::vector<Portion> portions = portions_of(ids, offers);
  const Offer& first = *portions.front().offer;
  Lodging lodging = lodge(partition_of_replicas(ids), pod, container, portions, warnings);
  Allotment& allotment = lodging.allotment;
  allotment.way = Way::kDevicePlugin;
  allotment.source = first.resource;
  allotment.devices = std::move(ids);
  // Overrides can give its cards different settings, and it must keep to those that protect its neighbours.
  const auto shared = std::ranges::find_if(portions, [](const Portion& one) { return one.offer->replicas() > 1; });
  const bool alone = shared == portions.end();
  set_strategy(alone ? Strategy::kTimeSlicing : shared->offer->strategy, alone, first.instance.has_value(),
               lodging.partition.spec);
  // These two borrow all that they use. An annotated card's holder may be a pod that only reserves it for fractions.
  const auto is_report_only = [](const Portion& one) { return one.offer->report_only; };
  const auto borrows = [&](const Portion& one) { return is_report_only(one) || one.offer->way == Way::kAnnotations; };
  if (std::ranges::all_of(portions, borrows)) {
    if (std::ranges::any_of(portions, is_report_only)) allotment.report_above_bytes = allotment.limit_bytes;
    allotment.request_bytes = kMiB;
    allotment.limit_bytes =
        std::ranges::min(portions, {}, [](const Portion& one) { return one.offer->memory_bytes; }).offer->memory_bytes;
  }
  return lodging;
}

}  // namespace tranche::kube
