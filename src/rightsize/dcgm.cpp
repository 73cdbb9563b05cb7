#include "rightsize/dcgm.h"

#include <algorithm>

#include "base/error.h"
#include "rightsize/cells.h"

namespace tranche::rightsize {
namespace {

constexpr std::array kMetrics{&kFbUsed,       &kFbFree,   &kFbTotal,    &kGpuUtil,
                              &kEngineActive, &kSmActive, &kDramActive, &kMemCopyUtil};
constexpr std::size_t kLongestLabel = 512;

// The first that is there and not empty.
std::string label(const Labels& labels, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = labels.find(name);
    if (found == labels.end() || trim(found->second).empty()) continue;
    if (found->second.size() > kLongestLabel)
      fail(Code::kInvalid, "the label {} is over {} bytes", quote(name), kLongestLabel);
    return plain_spaces(found->second);
  }
  return "";
}

std::string in_namespace(const std::string& space, const std::string& name) {
  return space.empty() ? name : space + "/" + name;
}

// DCGM's load generator is a workload.
bool is_exporter(const std::string& names) {
  return names.find("dcgm") != std::string::npos && names.find("proftester") == std::string::npos;
}

sizing::Card card_of(const Labels& labels) {
  sizing::Card card{label(labels, {"UUID", "uuid"}), label(labels, {"Hostname", "hostname", "kubernetes_node", "node"}),
                    label(labels, {"gpu"}), label(labels, {"modelName"})};
  // Without hostNetwork or NODE_NAME, the exporter's host name is its pod's.
  if (card.node.find("dcgm-exporter") != std::string::npos)
    card.node = label(labels, {"kubernetes_node", "node", "Hostname", "hostname"});
  if (card.node.empty()) {
    card.node = label(labels, {"instance"});
    card.node = card.node.substr(0, card.node.rfind(':'));
  }
  if (card.id.empty() && !card.index.empty()) card.id = card.name();
  if (card.id.empty()) card.id = in_namespace(card.node, label(labels, {"pci_bus_id", "device"}));
  return card;
}

}  // namespace

const Metric* find_metric(std::string_view name) {
  const auto found = std::ranges::find(kMetrics, name, &Metric::name);
  return found != kMetrics.end() ? *found : nullptr;
}

const Metric* metric_named_in(std::string_view name) {
  const std::string folded = lower(name);
  for (const Metric* metric : kMetrics) {
    std::string_view field = metric->name.substr(std::string_view("DCGM_FI_").size());
    field.remove_prefix(field.find('_') + 1);
    if (folded.find(lower(field)) != std::string::npos) return metric;
  }
  return nullptr;
}

std::string owner_of(std::string_view pod) {
  // Kubernetes leaves vowels and three digits out of the names that it makes up.
  constexpr std::string_view kRandom = "bcdfghjklmnpqrstvwxz2456789", kDigits = "0123456789";
  const auto strip = [&](std::string_view letters, std::size_t least, std::size_t most) {
    const std::size_t dash = pod.rfind('-');
    if (dash == std::string_view::npos || dash == 0) return false;
    const std::string_view tail = pod.substr(dash + 1);
    if (tail.size() < least || tail.size() > most || tail.find_first_not_of(letters) != std::string_view::npos)
      return false;
    pod = pod.substr(0, dash);
    return true;
  };
  // It also cuts a long name to 58 letters before it adds its five, and so may take the dash and some of the hash.
  constexpr std::size_t kLongestPod = 63, kSuffix = 5;
  if (pod.size() == kLongestPod && pod[kLongestPod - kSuffix - 1] != '-' &&
      pod.find_first_not_of(kRandom, kLongestPod - kSuffix) == std::string_view::npos) {
    pod.remove_suffix(kSuffix);
    if (!strip(kRandom, 1, 10)) strip(kDigits, 1, 10);
  } else if (!strip(kRandom, 5, 5)) {
    strip(kDigits, 1, 4);  // a StatefulSet's ordinal
  } else if (!strip(kRandom, 8, 10)) {
    strip(kDigits, 8, 10);  // a CronJob's time, where a Deployment has its template's hash
  }
  return std::string(pod);
}

Collector::Id series_of(Collector& collector, const Labels& labels, std::string_view group_by) {
  const auto workload_of = [&](const std::string& space, const std::string& pod) {
    if (group_by == kByPod) return in_namespace(space, pod);
    const std::string chosen = group_by == kByOwner ? "" : label(labels, {group_by});
    return in_namespace(space, chosen.empty() ? owner_of(pod) : chosen);
  };
  std::string pod = label(labels, {"pod", "pod_name"});
  std::string space = label(labels, {"namespace", "pod_namespace"});
  // Prometheus renames the exporter's labels where they clash with those of its target, which is the exporter's pod.
  if (const std::string exported = label(labels, {"exported_pod"}); !exported.empty()) {
    const std::string scraper = pod.empty() ? "" : workload_of(space, pod);
    pod = exported;
    space = label(labels, {"exported_namespace", "namespace"});
    if (!scraper.empty() && scraper != workload_of(space, pod)) collector.disown(scraper);
  } else if (is_exporter(pod + " " + label(labels, {"container"}))) {
    pod.clear();
  }

  sizing::Series holder{.instance = label(labels, {"GPU_I_ID"}), .profile = label(labels, {"GPU_I_PROFILE"})};
  if (!pod.empty()) {
    holder.workload = workload_of(space, pod);
    holder.member = in_namespace(space, pod);
    // Only Tranche's own /metrics has both spellings, and its figures are each partition's.
    holder.exact = labels.contains("Hostname") && labels.contains("hostname") &&
                   (pod == label(labels, {"exported_container", "container"}) || labels.contains("partition"));
  }
  const std::string trust = label(labels, {"trust"});
  if (!trust.empty() && trust != "trusted")
    holder.trust = trust == "regulated" ? model::Trust::kRegulated : model::Trust::kUntrusted;

  sizing::Card card = card_of(labels);
  if (card.id.empty() || card.id.ends_with('/')) {
    if (pod.empty()) {
      fail(Code::kInvalid,
           "a series has none of the labels UUID, gpu and pod; save the metric itself, not a sum or mean of it");
    }
    card.id = "the GPU of " + holder.member;
    collector.note("some series do not name their GPU, so each of their pods is taken to have one of its own");
  }
  return collector.series(card, std::move(holder));
}

std::optional<double> parse_sample(std::string_view spelling) {
  if (spelling.starts_with('+')) spelling.remove_prefix(1);
  double value = 0;
  const char* end = spelling.data() + spelling.size();
  const auto [stop, error] = std::from_chars(spelling.data(), end, value);
  if (stop != end || error == std::errc::invalid_argument) return std::nullopt;
  return error == std::errc{} ? value : HUGE_VAL;
}

}  // namespace tranche::rightsize
