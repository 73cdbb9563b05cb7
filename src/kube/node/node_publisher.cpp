#include "kube/node/node_publisher.h"

#include <algorithm>

#include "base/log.h"
#include "kube/node/site.h"

namespace tranche::kube {
namespace {

using cluster::at;
using cluster::Json;

constexpr const char* kOwnCondition = "TrancheReady";
constexpr const char* kFractionsCondition = "gpu-fractioning.nvidia.com/Ready";
constexpr const char* kFractioningApi = "gpu-fractioning.kai.scheduler/v1alpha1";

Json condition_from(const std::vector<model::Check>& checks, const char* type) {
  std::vector<std::string> lines;
  for (const model::Verdict verdict : {model::Verdict::kFailed, model::Verdict::kWarning}) {
    for (const model::Check& check : checks) {
      if (check.verdict == verdict) lines.push_back(text("{}: {}", check.name, check.detail));
    }
  }
  const bool failed = any_failed(checks);
  return {{"type", type},
          {"status", failed ? "False" : "True"},
          {"reason", failed          ? "CheckFailed"
                     : lines.empty() ? "Ready"
                                     : "ReadyWithWarnings"},
          {"message", lines.empty() ? "its GPUs are offered" : join(lines, ". ")}};
}

Json condition_in(const Json& object, const Json& type) {
  for (const Json& condition : at(object, {"status", "conditions"})) {
    if (at(condition, {"type"}) == type) return condition;
  }
  return {};
}

std::string now() { return timestamp(since_epoch() / 1s); }

}  // namespace

bool any_failed(const std::vector<model::Check>& checks) {
  return std::ranges::count(checks, model::Verdict::kFailed, &model::Check::verdict) > 0;
}

std::vector<std::string> NodePublisher::publish_labels(const Labels& labels, const Json& node) {
  const auto is_there = [&](const auto& label) { return at(node, {"metadata", "labels"}).contains(label.first); };
  if (labels_ == labels && std::ranges::all_of(labels, is_there)) {
    std::vector<std::string> changed;
    for (const auto& [key, value] : labels) {
      if (cluster::string_at(node, {"metadata", "labels", key}) != value) changed.push_back(key);
    }
    return changed;
  }
  api_.apply(cluster::node_path(node_),
             {{"apiVersion", "v1"}, {"kind", "Node"}, {"metadata", {{"name", node_}, {"labels", labels}}}});
  labels_ = labels;
  return {};
}

void NodePublisher::publish_conditions(const std::vector<model::Check>& checks, bool fractions, const Json& node) {
  Json wanted = Json::array();
  if (!checks.empty()) {
    wanted.push_back(condition_from(checks, kOwnCondition));
    if (fractions) wanted.push_back(condition_from(checks, kFractionsCondition));
  }
  const auto is_there = [&](const Json& one) {
    return at(condition_in(node, one["type"]), {"status"}) == one["status"];
  };
  if (conditions_ != wanted || !std::ranges::all_of(wanted, is_there)) {
    Json dated = wanted;
    for (Json& one : dated) {
      const Json since = at(condition_in(node, one["type"]), {"lastTransitionTime"});
      one["lastTransitionTime"] = is_there(one) && since.is_string() ? since : Json(now());
    }
    api_.apply(
        cluster::node_path(node_) + "/status",
        {{"apiVersion", "v1"}, {"kind", "Node"}, {"metadata", {{"name", node_}}}, {"status", {{"conditions", dated}}}});
    conditions_ = wanted;
  }
  if (!fractions || checks.empty() || any_failed(checks) || Clock::now() < kai_due_) return;
  kai_due_ = Clock::now() + 1min;
  try {
    tell_kai();
  } catch (const Error& error) {
    log_line(text("KAI is not told that fractions are ready: {}", error.what()));
  }
}

// KAI's operator waits for this object once, and its scheduler for each node's condition. The first ready node makes
// it.
void NodePublisher::tell_kai() {
  if (!api_.find(text("/apis/{}", kFractioningApi))) return;
  const std::string all = text("/apis/{}/gpufractioningconfigs", kFractioningApi);
  std::optional<Json> config = api_.find(all + "/default");
  if (!config) {
    config = api_.create(
        all, {{"apiVersion", kFractioningApi},
              {"kind", "GpuFractioningConfig"},
              {"metadata", {{"name", "default"}, {"labels", {{"app.kubernetes.io/managed-by", "tranche"}}}}},
              {"spec", {{"nodeSelector", {{kEnabledLabel, "true"}}}}}});
  }
  // Otherwise it is the GPU Fractioning Operator's, which serves other nodes.
  const bool is_ours = at(*config, {"metadata", "labels", "app.kubernetes.io/managed-by"}) == "tranche";
  if (!is_ours || at(condition_in(*config, "Ready"), {"status"}) == "True") return;
  const Json ready{{"type", "Ready"},
                   {"status", "True"},
                   {"reason", "TrancheReady"},
                   {"message", "Tranche enforces fractions on the nodes that have its condition"},
                   {"lastTransitionTime", now()}};
  api_.patch(all + "/default/status", cluster::kMergePatch, {{"status", {{"conditions", Json::array({ready})}}}});
}

}  // namespace tranche::kube
