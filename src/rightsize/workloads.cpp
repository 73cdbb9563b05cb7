#include "rightsize/workloads.h"

#include "base/error.h"
#include "cluster/api_server.h"
#include "rightsize/patches.h"

namespace tranche::rightsize {
namespace {

using cluster::Json;

std::string templates_in(const std::string& space) {
  return text("{}/namespaces/{}/resourceclaimtemplates", cluster::kResourceApi, space);
}

void make_template(const cluster::ApiServer& api, const Patch& patch) {
  try {
    api.create(templates_in(patch.space), patch.claim_template);
  } catch (const Error& error) {
    if (error.code() != Code::kRefused) throw;  // its name follows from its content, so one that is there will do
  }
}

void apply_patch(const cluster::ApiServer& api, const model::DailyWindow& window, Patch& patch) {
  if (!patch.opted_in) {
    patch.outcome = "not applied, since it lacks the annotation tranche/rightsize: \"true\"";
  } else if (!window.holds(since_epoch() % 24h)) {
    patch.outcome = "not applied, since this is outside the maintenance window";
  } else {
    try {
      if (!patch.claim_template.is_null()) make_template(api, patch);
      Json guarded = patch.patch;  // an edit since the workload was read wins
      guarded["metadata"]["resourceVersion"] = patch.version;
      api.patch(text("/apis/apps/v1/namespaces/{}/{}/{}", patch.space, patch.resource, patch.name),
                cluster::kStrategicPatch, guarded);
      patch.outcome = "applied";
    } catch (const Error& error) {
      patch.outcome = text("failed: {}", error.what());
      patch.failed = true;
    }
  }
}

}  // namespace

Patched patch_workloads(const Report& report, const PatchOptions& options) {
  const cluster::ApiServer api = cluster::ApiServer::connect();
  std::map<std::string, std::vector<const sizing::Advice*>> advice;
  for (const sizing::Advice& one : report.advice) advice[one.workload].push_back(&one);
  std::map<std::string, std::vector<std::pair<std::string, Json>>> owners;
  for (const char* resource : {"deployments", "statefulsets"}) {
    Json list = api.list(text("/apis/apps/v1/{}", resource));
    for (Json& workload : list["items"]) {
      const std::string name = text("{}/{}", cluster::namespace_of(workload), cluster::name_of(workload));
      if (advice.contains(name)) owners[name].emplace_back(resource, std::move(workload));
    }
  }
  const FindTemplate find_template = [&](const std::string& space, const std::string& name) {
    return api.find(text("{}/{}", templates_in(space), http::escape(name)));
  };

  Patched result;
  std::vector<Patch> patches;
  for (const auto& [name, found] : owners) {
    try {
      if (found.size() > 1) fail(Code::kRefused, "a Deployment and a StatefulSet have its name");
      const auto& [resource, workload] = found.front();
      if (auto patch = patch_for(workload, resource, advice[name], options.lower_limits, find_template))
        patches.push_back(std::move(*patch));
    } catch (const Error& error) {
      if (error.code() != Code::kRefused && error.code() != Code::kInvalid) throw;
      result.notes.push_back(text("{} has no patch: {}", name, error.what()));
    }
  }
  if (owners.empty())
    result.notes.emplace_back("no workload in the metrics is a Deployment or StatefulSet of this cluster");
  for (Patch& patch : patches) {
    if (options.apply_within) apply_patch(api, *options.apply_within, patch);
    result.failed = result.failed || patch.failed;
  }
  result.output = options.as_json ? patches_as_json(patches, result.notes) : patches_as_commands(patches);
  return result;
}

}  // namespace tranche::rightsize
