#include "kube/node/slice_publisher.h"

#include <algorithm>

#include "base/log.h"

namespace tranche::kube {
namespace {

using cluster::at;

std::string slices_path() { return text("{}/resourceslices", cluster::kResourceApi); }

Json slice(const Json& spec, const Json& node) {
  const Json owner{
      {"apiVersion", "v1"}, {"kind", "Node"}, {"name", cluster::name_of(node)}, {"uid", cluster::uid_of(node)}};
  return {{"apiVersion", "resource.k8s.io/v1"},
          {"kind", "ResourceSlice"},
          {"metadata",
           {{"labels", {{"app.kubernetes.io/managed-by", "tranche"}}}, {"ownerReferences", Json::array({owner})}}},
          {"spec", spec}};
}

Json without_generation(Json spec) {
  spec["pool"].erase("generation");
  return spec;
}

}  // namespace

SlicePublisher::SlicePublisher(const cluster::ApiServer& api, const std::string& node)
    : api_(api),
      node_(node),
      mirror_(api, text("{}?fieldSelector=spec.nodeName%3D{}&labelSelector=app.kubernetes.io/managed-by%3Dtranche",
                        slices_path(), node)) {}

void SlicePublisher::begin() {
  const std::string minor = cluster::string_at(api_.get("/version"), {"minor"});  // such as 34+
  served_ = api_.find(cluster::kResourceApi).has_value();
  if (!*served_) return;
  gates_.counters_apart = parse_integer<unsigned>(minor.substr(0, minor.find('+'))) >= 35U;
  mirror_.start();
  wait_until(5s, [&] { return mirror_.objects().has_value(); });
}

bool SlicePublisher::publish(const std::vector<Offer>& offers, const Json& node) {
  // Even with no use for DRA, since the node may still have slices from when it had.
  if (!served_) begin();
  if (!*served_ && std::ranges::count(offers, Way::kDra, &Offer::way) == 0) return true;
  if (!*served_)
    fail(Code::kRefused, "this cluster has no resource.k8s.io/v1, which came in 1.34; use the device plugin");
  const Gates before = gates_;
  std::map<std::string, Json> wanted = slice_specs(node_, offers, gates_);
  for (auto& [name, spec] : wanted) {
    const std::string key = cluster::dump(spec);
    if (!read_back_.contains(key)) {
      Json trial = slice(spec, node);
      trial["metadata"]["generateName"] = "tranche-";
      const Json returned = api_.create(slices_path() + "?dryRun=All", trial)["spec"];
      learn_gates(spec, returned, gates_);
      if (gates_ != before) return false;
      read_back_[key] = without_generation(returned);
    }
    spec = read_back_[key];
  }

  const std::optional<cluster::Objects> present = mirror_.objects();
  if (!present) fail(Code::kUnavailable, "the node's ResourceSlices cannot be listed; see the plugin's log");
  std::map<std::string, const Json*> by_name;
  for (const auto& [uid, one] : *present) {
    const std::string name = cluster::name_of(*one);
    by_name[name] = one.get();
    if (!wanted.contains(name)) api_.remove(text("{}/{}", slices_path(), name), uid);
  }
  for (const auto& [name, spec] : wanted) {
    const Json* old = by_name[name];
    if (old != nullptr && without_generation(at(*old, {"spec"})) == spec) continue;
    Json fresh = slice(spec, node);
    fresh["metadata"]["name"] = name;
    fresh["spec"]["pool"]["generation"] = 1;  // a pool's devices are all in one slice, which changes at once
    if (old != nullptr) fresh["metadata"]["resourceVersion"] = at(*old, {"metadata", "resourceVersion"});
    try {
      old != nullptr ? api_.replace(text("{}/{}", slices_path(), name), fresh) : api_.create(slices_path(), fresh);
      log_line("published the ResourceSlice " + name);
    } catch (const Error& error) {
      if (error.code() != Code::kRefused) throw;  // the mirror is behind
    }
  }
  return true;
}

}  // namespace tranche::kube
