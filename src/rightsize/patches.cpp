#include "rightsize/patches.h"

#include <algorithm>

#include "base/error.h"
#include "base/state_directory.h"

namespace tranche::rightsize {
namespace {

using cluster::at;
using cluster::Json;
using cluster::string_at;

constexpr const char* kOptIn = "tranche/rightsize";
constexpr const char* kOriginalTemplate = "tranche/template-of";

struct Need {
  std::uint64_t bytes = 0;
  std::optional<std::uint64_t> percent;
  bool trusted = true;
};

// The most over its models.
Need need_of(const std::vector<const policy::sizing::Advice*>& advice) {
  Need need{.percent = 0};
  for (const policy::sizing::Advice* one : advice) {
    if (!one->memory_bytes) fail(Code::kRefused, "its memory advice is withheld; the report says why");
    need.bytes = std::max(need.bytes, up_to_mib(*one->memory_bytes));
    need.percent =
        need.percent && one->compute ? std::max(need.percent, std::optional(one->compute->of(100))) : std::nullopt;
    need.trusted = need.trusted && one->trust == model::Trust::kTrusted;
  }
  return need;
}

bool is_worth_a_restart(std::uint64_t from, std::uint64_t to) {
  return 10 * (minus(from, to) + minus(to, from)) > from;
}

void patch_fraction(const Json& pod, const std::string& container, const Need& need, bool lower_limits, Patch& patch) {
  const std::string request_key = cluster::fraction_key(container, cluster::kFractionRequest);
  const std::string limit_key = cluster::fraction_key(container, cluster::kFractionLimit);
  const auto request = cluster::annotation(pod, request_key), limit = cluster::annotation(pod, limit_key);
  const std::uint64_t old_request = cluster::parse_memory(request ? *request : *limit);
  const std::uint64_t old_limit = limit ? cluster::parse_memory(*limit) : old_request;
  const std::uint64_t new_limit = lower_limits ? need.bytes : std::max(old_limit, need.bytes);
  if (!is_worth_a_restart(old_request, need.bytes) && !is_worth_a_restart(old_limit, new_limit)) return;
  patch.changes.push_back(text("memory request {} -> {}", spell(Size(old_request)), spell(Size(need.bytes))));
  if (new_limit != old_limit)
    patch.changes.push_back(text("memory limit {} -> {}", spell(Size(old_limit)), spell(Size(new_limit))));
  patch.patch["spec"]["template"]["metadata"]["annotations"] = {{request_key, text("{}Mi", need.bytes / kMiB)},
                                                                {limit_key, text("{}Mi", up_to_mib(new_limit) / kMiB)}};
}

// The last that any of its configurations gives.
std::string setting_in(const Json& devices, const char* key) {
  std::string found;
  for (const Json& entry : at(devices, {"config"})) {
    if (std::string value = string_at(entry, {"opaque", "parameters", key}); !value.empty()) found = std::move(value);
  }
  return found;
}

void patch_claim(const std::string& entry, const Json& old, const Need& need, std::uint64_t shown_bytes, Patch& patch) {
  Json spec = at(old, {"spec"});
  Json& devices = spec["spec"]["devices"];
  if (devices["requests"].size() != 1 ||
      string_at(devices["requests"][0], {"exactly", "deviceClassName"}) != cluster::kDriverName)
    fail(Code::kRefused, "its template {} has other than one request of the class {}", cluster::name_of(old),
         cluster::kDriverName);
  if (const std::string trust = setting_in(devices, "trust"); !need.trusted || (!trust.empty() && trust != "trusted"))
    fail(Code::kRefused, "it may not share a card; the report has the MIG profile that fits");
  Json& requests = devices["requests"][0]["exactly"]["capacity"]["requests"];
  const std::string memory = string_at(requests, {"memory"});
  if (is_worth_a_restart(memory.empty() ? shown_bytes : cluster::parse_memory(memory), need.bytes)) {
    patch.changes.push_back(text("memory {} -> {}", memory.empty() ? "a whole card" : memory, spell(Size(need.bytes))));
    requests["memory"] = text("{}Mi", need.bytes / kMiB);
  }
  // Mean use does not say how many SMs a latency needs.
  const auto percent = parse_integer<std::uint64_t>(string_at(requests, {"compute"}));
  if (percent > 0U && need.percent && is_worth_a_restart(*percent, *need.percent) &&
      (need.percent > percent || setting_in(devices, "priority") != "latency")) {
    patch.changes.push_back(text("compute {}% -> {}%", *percent, *need.percent));
    requests["compute"] = std::to_string(*need.percent);
  }
  if (patch.changes.empty()) return;

  const std::string original = cluster::annotation(old, kOriginalTemplate).value_or(cluster::name_of(old));
  const std::string name = text("{}-{}", model::name_from(original), digest(cluster::dump(spec)).substr(0, 8));
  if (name == cluster::name_of(old))
    fail(Code::kRefused, "the API server has dropped the capacity from its template; turn DRAConsumableCapacity on");
  patch.claim_template = {
      {"apiVersion", "resource.k8s.io/v1"},
      {"kind", "ResourceClaimTemplate"},
      {"metadata", {{"namespace", patch.space}, {"name", name}, {"annotations", {{kOriginalTemplate, original}}}}},
      {"spec", spec}};
  patch.patch["spec"]["template"]["spec"]["resourceClaims"].push_back(
      {{"name", entry}, {"resourceClaimTemplateName", name}});
}

bool is_for_gpus(const Json& claim_template) {
  return std::ranges::any_of(at(claim_template, {"spec", "spec", "devices", "requests"}), [](const Json& request) {
    return cluster::dump(request).find(".nvidia.com\"") != std::string::npos;
  });
}

}  // namespace

std::optional<Patch> patch_for(const Json& workload, const std::string& resource,
                               const std::vector<const policy::sizing::Advice*>& advice, bool lower_limits,
                               const FindTemplate& find_template) {
  Patch patch{resource, cluster::namespace_of(workload), cluster::name_of(workload),
              string_at(workload, {"metadata", "resourceVersion"}), cluster::annotation(workload, kOptIn) == "true"};
  const Need need = need_of(advice);
  const Json& pod = at(workload, {"spec", "template"});
  std::vector<std::string> fractions;
  for (const Json* container : cluster::containers_in(at(pod, {"spec"}))) {
    if (cluster::asks_for_fraction(pod, string_at(*container, {"name"})))
      fractions.push_back(string_at(*container, {"name"}));
  }
  std::vector<std::pair<std::string, Json>> claims;
  for (const Json& entry : at(pod, {"spec", "resourceClaims"})) {
    const std::string name = string_at(entry, {"resourceClaimTemplateName"});
    const std::optional<Json> found = name.empty() ? std::nullopt : find_template(patch.space, name);
    if (found && is_for_gpus(*found)) claims.emplace_back(string_at(entry, {"name"}), *found);
  }
  if (fractions.empty() && claims.empty()) {
    fail(Code::kRefused, "it has no claim template or annotation with a size; {} would do for each of its GPUs",
         approximate(need.bytes));
  }
  if (fractions.size() + claims.size() > 1)
    fail(Code::kRefused, "it asks for GPUs in several places, and the advice is for the whole pod");
  claims.empty()
      ? patch_fraction(pod, fractions.front(), need, lower_limits, patch)
      : patch_claim(claims.front().first, claims.front().second, need, advice.front()->shown_bytes.value_or(0), patch);
  return patch.changes.empty() ? std::nullopt : std::optional(std::move(patch));
}

std::string patches_as_commands(const std::vector<Patch>& patches) {
  std::string script;
  for (const Patch& patch : patches) {
    script += text("# {}/{}: {}{}\n", patch.space, patch.name, join(patch.changes, ", "),
                   patch.outcome.empty() ? "" : "; " + join(split(patch.outcome, "\r\n"), " "));
    if (!patch.claim_template.is_null())
      script += text("printf '%s' {} | kubectl apply -f - &&\n", shell_word(cluster::dump(patch.claim_template)));
    script += text("kubectl patch {} -n {} {} -p {}\n", patch.resource, shell_word(patch.space), shell_word(patch.name),
                   shell_word(cluster::dump(patch.patch)));
  }
  return script;
}

std::string patches_as_json(const std::vector<Patch>& patches, const std::vector<std::string>& notes) {
  Json items = Json::array();
  for (const Patch& patch : patches) {
    items.push_back({{"resource", patch.resource},
                     {"namespace", patch.space},
                     {"name", patch.name},
                     {"optedIn", patch.opted_in},
                     {"changes", patch.changes},
                     {"patch", patch.patch},
                     {"claimTemplate", patch.claim_template},
                     {"outcome", patch.outcome.empty() ? Json() : Json(patch.outcome)}});
  }
  return Json{{"items", items}, {"notes", notes}}.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tranche::rightsize
