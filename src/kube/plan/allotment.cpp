#include "kube/plan/allotment.h"

#include <algorithm>

namespace tranche::kube {
namespace {

std::string encode_memo(const Allotment& allotment) {
  return cluster::dump({{"way", word(allotment.way)},
                        {"podUid", allotment.pod_uid},
                        {"source", allotment.source},
                        {"claimUid", allotment.claim_uid},
                        {"devices", allotment.devices},
                        {"requestBytes", allotment.request_bytes},
                        {"limitBytes", allotment.limit_bytes},
                        {"reportAboveBytes", allotment.report_above_bytes},
                        {"compute", spell(allotment.compute)},
                        {"mostCompute", spell(allotment.most_compute)},
                        {"computeLimit", spell(allotment.compute_limit)},
                        {"terms", allotment.terms}});
}

// Keys that it does not know are a later release's.
Allotment decode_memo(const std::string& memo) {
  const auto document = model::Document::from_json(memo, "the memo");
  const model::Field root = document.root();
  return {root["way"].parse(model::parse_word<Way>),
          root["podUid"].string(),
          root["source"].string(),
          root["claimUid"].string(),
          root["devices"].strings(),
          root["requestBytes"].integer<std::uint64_t>(),
          root["limitBytes"].integer<std::uint64_t>(),
          root["reportAboveBytes"].integer<std::uint64_t>(),
          root["compute"].parse(model::parse_share_or_zero),
          root["mostCompute"].parse(model::parse_share_or_zero),
          root["computeLimit"].parse(parse_share),
          root["terms"].strings()};
}

// The container's own annotation comes before the pod's.
template <typename Value, typename Parser>
std::optional<Value> wish(const Json& pod, const std::string& container, const char* setting, Parser parser,
                          Value most) {
  const auto bounded = [&](const std::string& spelling) {
    const Value value = parser(spelling);
    if (value <= most) return value;
    fail(Code::kRefused, "{} is more than the {} that the scheduler gave it", quote(spelling), spell(most));
  };
  const auto own = cluster::parsed_annotation(pod, text("tranche/{}.{}", setting, container), bounded);
  return own ? own : cluster::parsed_annotation(pod, text("tranche/{}", setting), bounded);
}

}  // namespace

std::string Lodging::pod_path() const { return cluster::pod_path(partition.tenant, partition.spec.pod->name); }

model::Partition Lodging::manifest() const {
  model::Partition wanted{partition.name, partition.tenant, {}, partition.spec};
  model::PartitionSpec& spec = wanted.spec;
  spec.pod->memo = encode_memo(allotment);
  spec.memory_request = allotment.request_bytes;
  spec.memory_limit = allotment.limit_bytes;
  // Even if it is none, or a latency partition would take half a card that the scheduler has not counted.
  spec.compute_request = allotment.compute;
  spec.compute_limit = allotment.compute_limit < kWholeShare ? std::optional(allotment.compute_limit) : std::nullopt;
  return wanted;
}

std::optional<Lodging> lodging_in(const model::Partition& partition) {
  if (!partition.spec.pod) return std::nullopt;
  try {
    return Lodging{partition, decode_memo(partition.spec.pod->memo)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

Lodging lodge(const std::string& name, const Json& pod, const std::string& container,
              const std::vector<Portion>& portions, std::vector<std::string>& warnings) {
  std::map<std::string, Portion> by_device;
  for (const Portion& portion : portions) {
    Portion& sum = by_device[portion.offer->id];
    sum = {portion.offer, sum.bytes + portion.bytes, sum.compute + portion.compute};
  }
  Lodging lodging{{name, cluster::namespace_of(pod)},
                  {.way = portions.front().offer->way, .pod_uid = cluster::uid_of(pod)}};
  model::PartitionSpec& spec = lodging.partition.spec;
  spec.pod = {cluster::name_of(pod), container};
  spec.gpu_count = by_device.size();
  Portion least = by_device.begin()->second;
  bool uneven = false;
  std::vector<std::string> uuids;
  for (const auto& [id, portion] : by_device) {
    const std::optional<Offer::Instance>& instance = portion.offer->instance;
    if (instance && by_device.size() > 1)
      fail(Code::kRefused,
           "a process can use only one MIG instance, and no other GPU beside it; ask for one larger one");
    uuids.push_back(instance && !instance->shape ? instance->uuid : portion.offer->gpu.uuid);
    if (instance && instance->shape) {
      spec.mig_profile = {instance->profile};
      spec.mig_start = instance->start;
    }
    lodging.allotment.terms.push_back(portion.offer->terms());
    uneven = uneven || portion.bytes != least.bytes || portion.compute != least.compute;
    least = {nullptr, std::min(least.bytes, portion.bytes), std::min(least.compute, portion.compute)};
  }
  spec.visible_gpus = join(uuids, ",");
  if (uneven) {
    warnings.push_back(
        text("a container has the same on each of its GPUs, and so gets the least: {} and {} of the compute",
             approximate(least.bytes), spell(least.compute)));
  }
  lodging.allotment.request_bytes = lodging.allotment.limit_bytes = least.bytes;
  lodging.allotment.most_compute = least.compute;
  return lodging;
}

void set_strategy(Strategy strategy, bool alone, bool in_instance, model::PartitionSpec& spec) {
  using enum model::Isolation;
  if (strategy == Strategy::kMps) {
    spec.isolation = in_instance ? kMigMps : kMps;
  } else {
    spec.isolation = in_instance && alone ? kMig : kTimeslice;
  }
}

model::Partition resized(const Lodging& lodging, const Json& pod) {
  const Allotment& allotment = lodging.allotment;
  model::Partition wanted = lodging.manifest();
  model::PartitionSpec& spec = wanted.spec;
  const std::string& container = spec.pod->container;
  if (const auto bytes = wish(pod, container, "memory", cluster::parse_memory, allotment.limit_bytes)) {
    spec.memory_limit = *bytes;
    spec.memory_request = std::min(*bytes, allotment.request_bytes);
  }
  if (const auto share = wish(pod, container, "compute", model::parse_share_or_zero, allotment.most_compute))
    spec.compute_request = share;
  if (const auto share = wish(pod, container, "compute-limit", parse_share, allotment.compute_limit))
    spec.compute_limit = share;
  spec.compute_request = std::min(*spec.compute_request, spec.compute_limit.value_or(kWholeShare));
  return wanted;
}

}  // namespace tranche::kube
