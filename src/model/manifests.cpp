#include "model/manifests.h"

#include <algorithm>
#include <map>

#include "model/codec.h"

namespace tranche::model {
namespace {

class Reader {
 public:
  void read(const Field& object) {
    const Field kind = object["kind"];
    const bool is_tenant = kind.parse([](std::string_view word) {
      return index_of_word(word, {"Tenant", "Partition"});
    }) == 0;
    object["apiVersion"];  // is required here, though not of a single partition in the API
    if (is_tenant) {
      manifests_.tenants.push_back(read_tenant_manifest(object));
    } else {
      manifests_.partitions.push_back(read_manifest(object));
      object["spec"].blame([&] { validate(manifests_.partitions.back().spec); });
    }
    const Field name = object["metadata"]["name"];
    const auto [first, fresh] = places_.try_emplace({is_tenant, name.string()}, name.place());
    if (!fresh) name.reject(text("{} is declared twice; the first is at {}", quote(name.string()), first->second));
    const auto status = object.find("status");
    if (const auto version = status && status->is_map() ? status->find("resourceVersion") : std::nullopt)
      manifests_.versions[{kind.string(), name.string()}] = version->string();
  }

  Manifests take() { return std::move(manifests_); }

 private:
  Manifests manifests_;
  std::map<std::pair<bool, std::string>, std::string> places_;
};

using Settings = std::vector<std::pair<const char*, std::string>>;

template <typename Value>
std::string spell_or_none(const std::optional<Value>& value) {
  return value ? spell(*value) : "none";
}

Settings settings_of(const Tenant& tenant) {
  const Quota& quota = tenant.quota;
  return {{"quota.memory", spell_or_none<Size>(quota.memory_bytes)},
          {"quota.compute", spell_or_none(quota.compute)},
          {"quota.partitions", quota.partitions ? std::to_string(*quota.partitions) : "none"},
          {"weight", std::to_string(tenant.weight)},
          {"users", tenant.users.empty() ? "none" : join(tenant.users, ",")}};
}

Settings settings_of(const Partition& partition) {
  const PartitionSpec& spec = partition.spec;
  return {{"tenant", partition.tenant},
          {"account", partition.account},
          {"suspendAfter", spell_or_none(spec.suspend_after)},
          {"rightsize", spec.rightsize ? describe_rightsize(*spec.rightsize) : "none"},
          {"memory.request", spell(spec.memory_request)},
          {"memory.limit", spell(spec.memory_limit)},
          {"compute.request", spell(spec.requested_compute())},
          {"compute.limit", spell_or_none(spec.fenced_compute())},
          {"priority", word(spec.priority)},
          {"trust", word(spec.trust)},
          {"isolation", word(spec.isolation)},
          {"gpus.count", std::to_string(spec.gpu_count)},
          {"gpus.select", spec.gpu_select ? quote(*spec.gpu_select) : "none"},
          {"gpus.visible", spec.visible_gpus ? quote(*spec.visible_gpus) : "none"},
          {"gpus.profile", spec.mig_profile ? spec.mig_profile->spelling() : "none"},
          {"gpus.start", spec.mig_start ? std::to_string(*spec.mig_start) : "none"},
          {"gpus.pool", spec.mps_pool.value_or("none")},
          {"pod", spec.pod ? encode_pod(*spec.pod) : "none"}};
}

Settings settings_of(const ServingSpec& serving) {
  // Not quote(), which cuts short, and so could hide a difference.
  std::vector<std::string> models(serving.models.size());
  std::ranges::transform(serving.models, models.begin(), json_string);
  return {{"serving.models", join(models, ",")},
          {"serving.url", serving.url ? serving.url->spelling() : "none"},
          {"serving.apiKeyFile", serving.api_key_file ? json_string(*serving.api_key_file) : "none"},
          {"serving.tenants", serving.tenants.empty() ? "its owner" : join(serving.tenants, ",")},
          {"serving.slo.ttft", spell_or_none(serving.slo.ttft)},
          {"serving.slo.tpot", spell_or_none(serving.slo.tpot)},
          {"serving.maxConcurrent", std::to_string(serving.max_concurrent)},
          {"serving.overload", word(serving.overload)},
          {"serving.maxWait", spell(serving.max_wait)},
          {"serving.maxQueued", std::to_string(serving.max_queued)}};
}

std::vector<std::string> compare(const Settings& before, const Settings& after) {
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i].second != after[i].second)
      lines.push_back(text("{}: {} -> {}", before[i].first, before[i].second, after[i].second));
  }
  return lines;
}

std::vector<std::string> compare(const std::optional<ServingSpec>& before, const std::optional<ServingSpec>& after) {
  if (before == after) return {};
  if (!before || !after) return {after ? "serving: added" : "serving: removed"};
  return compare(settings_of(*before), settings_of(*after));
}

}  // namespace

Manifests read_manifests(const std::vector<Document>& documents) {
  Reader reader;
  for (const Document& document : documents) {
    const Field root = document.root();
    if (root.is_null()) continue;
    const auto items = root.find("items");
    if (items) root.allow({"items"});
    for (const Field& object : items ? items->items() : std::vector{root}) reader.read(object);
  }
  return reader.take();
}

std::vector<std::string> differences(const Tenant& before, const Tenant& after) {
  return compare(settings_of(before), settings_of(after));
}

std::vector<std::string> differences(const Partition& before, const Partition& after) {
  std::vector<std::string> lines = compare(settings_of(before), settings_of(after));
  std::ranges::move(differences(before.spec.engine, after.spec.engine), std::back_inserter(lines));
  std::ranges::move(compare(before.spec.serving, after.spec.serving), std::back_inserter(lines));
  return lines;
}

}  // namespace tranche::model
