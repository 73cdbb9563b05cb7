// Reads what people write.
#include <algorithm>

#include "base/account.h"
#include "model/codec.h"

namespace tranche::model {
namespace {

void expect(const Field& manifest, std::string_view key, std::string_view value) {
  const auto field = manifest.find(key);
  if (field && field->string() != value) field->reject(text("expected {}, not {}", value, quote(field->string())));
}

std::vector<std::string_view> spec_keys() {
  return {"memory",  "compute", "priority", "trust",        "isolation", "gpus",
          "account", "engine",  "serving",  "suspendAfter", "rightsize", "pod"};
}

void read_memory(const Field& memory, PartitionSpec& spec) {
  if (!memory.is_map()) {
    spec.memory_request = spec.memory_limit = memory.parse(parse_size);
    return;
  }
  memory.allow({"request", "limit"});
  const auto limit = memory.find("limit");
  spec.memory_request = (limit && !memory.find("request") ? *limit : memory["request"]).parse(parse_size);
  spec.memory_limit = limit ? limit->parse(parse_size) : spec.memory_request;
}

void read_compute(const Field& compute, PartitionSpec& spec) {
  if (!compute.is_map()) {
    spec.compute_request = compute.parse(parse_share_or_zero);
    return;
  }
  compute.allow({"request", "limit"});
  if (const auto request = compute.find("request")) spec.compute_request = request->parse(parse_share_or_zero);
  if (const auto limit = compute.find("limit")) spec.compute_limit = limit->parse(parse_share);
}

PartitionSpec read_partition_spec(const Field& field, bool from_daemon) {
  field.allow(spec_keys());
  PartitionSpec spec;
  read_memory(field["memory"], spec);
  if (const auto compute = field.find("compute")) read_compute(*compute, spec);
  if (const auto priority = field.find("priority")) spec.priority = priority->parse(parse_word<Priority>);
  if (const auto trust = field.find("trust")) spec.trust = trust->parse(parse_word<Trust>);
  if (const auto isolation = field.find("isolation")) spec.isolation = isolation->parse(parse_word<Isolation>);
  if (const auto gpus = field.find("gpus")) {
    gpus->allow({"count", "select", "visible", "profile", "start", "pool"});
    if (const auto count = gpus->find("count")) spec.gpu_count = count->integer<unsigned>();
    if (const auto select = gpus->find("select")) spec.gpu_select = select->string();
    if (const auto visible = gpus->find("visible")) spec.visible_gpus = visible->string();
    if (const auto profile = gpus->find("profile")) spec.mig_profile = profile->parse(parse_mig_name);
    if (const auto start = gpus->find("start")) spec.mig_start = start->integer(0U, 63U);
    if (const auto pool = gpus->find("pool")) spec.mps_pool = pool->parse(parse_name);
  }
  if (const auto account = field.find("account")) spec.account = account->parse(parse_account_name);
  if (const auto engine = field.find("engine")) spec.engine = read_engine(*engine, from_daemon);
  if (const auto serving = field.find("serving")) spec.serving = read_serving(*serving);
  if (const auto after = field.find("suspendAfter")) spec.suspend_after = after->parse(parse_suspend_after);
  if (const auto rightsize = field.find("rightsize")) spec.rightsize = read_rightsize(*rightsize);
  if (const auto pod = field.find("pod")) spec.pod = read_pod(*pod);
  return spec;
}

// Refuses all of the `known` keys but the `changeable` ones.
void require_changeable(const Field& parent, const std::vector<std::string_view>& changeable,
                        const std::vector<std::string_view>& known) {
  if (!parent.is_map()) parent.reject("expected keys with values");
  parent.allow(known);
  for (const auto& [name, field] : parent.entries()) {
    if (std::ranges::count(changeable, name) == 0) field.reject(kOnlySizesChange);
  }
}

// A partition cannot be without memory, so null drops nothing here and is refused.
void read_memory_patch(const Field& memory, PartitionPatch& patch) {
  if (!memory.is_map()) {
    patch.memory_request = patch.memory_limit = memory.parse(parse_size);
    return;
  }
  memory.allow({"request", "limit"});
  for (const auto& [key, value] : memory.entries()) {
    (key == "request" ? patch.memory_request : patch.memory_limit) = value.parse(parse_size);
  }
}

void read_compute_patch(const Field& compute, PartitionPatch& patch) {
  using Setting = PartitionPatch::Setting;
  if (compute.is_null()) {
    patch.compute_request = patch.compute_limit = Setting();
    return;
  }
  if (!compute.is_map()) {
    patch.compute_request = compute.parse(parse_share_or_zero);
    return;
  }
  compute.allow({"request", "limit"});
  for (const auto& [key, value] : compute.entries()) {
    if (key == "request") patch.compute_request = value.is_null() ? Setting() : value.parse(parse_share_or_zero);
    if (key == "limit") patch.compute_limit = value.is_null() ? Setting() : value.parse(parse_share);
  }
}

}  // namespace

Partition read_manifest(const Field& field, bool from_daemon) {
  field.allow({"apiVersion", "kind", "metadata", "spec", "status"});
  expect(field, "apiVersion", kApiVersion);
  expect(field, "kind", "Partition");
  const Field metadata = field["metadata"];
  metadata.allow({"name", "tenant", "uid"});

  Partition partition;
  partition.name = metadata["name"].parse(parse_name);
  if (const auto tenant = metadata.find("tenant")) partition.tenant = tenant->parse(parse_name);
  partition.spec = read_partition_spec(field["spec"], from_daemon);
  return partition;
}

void read(const Field& field, PartitionPatch& patch) {
  require_changeable(field, {"spec"}, {"apiVersion", "kind", "metadata", "spec", "status"});
  for (const auto& [name, spec] : field.entries()) {
    require_changeable(spec, {"memory", "compute"}, spec_keys());
    for (const auto& [key, value] : spec.entries())
      (key == "memory" ? read_memory_patch : read_compute_patch)(value, patch);
  }
}

Tenant read_tenant_manifest(const Field& field) {
  field.allow({"apiVersion", "kind", "metadata", "spec", "status"});
  expect(field, "apiVersion", kApiVersion);
  field["metadata"].allow({"name"});
  const auto spec = field.find("spec");
  Tenant tenant = spec ? read_tenant_spec(*spec) : Tenant{};
  tenant.name = field["metadata"]["name"].parse(parse_name);
  return tenant;
}

Tenant read_tenant_spec(const Field& field) {
  field.allow({"quota", "weight", "users"});
  Tenant tenant;
  if (const auto users = field.find("users")) {
    for (const Field& user : users->items())
      tenant.users.push_back(user.string() == kEveryUser ? kEveryUser : user.parse(parse_account_name));
    if (tenant.users.size() > kMostUsers) users->reject(text("a tenant has at most {} users", kMostUsers));
  }
  if (const auto weight = field.find("weight")) tenant.weight = weight->integer(1U, kGreatestWeight);
  if (const auto quota = field.find("quota")) {
    quota->allow({"memory", "compute", "partitions"});
    // An empty value is refused like any other bad one, since taking it for "no limit" would fail open.
    for (const auto& [key, value] : quota->entries()) {
      if (key == "memory") tenant.quota.memory_bytes = value.parse(parse_bytes);
      if (key == "compute") tenant.quota.compute = value.parse(parse_share);
      if (key == "partitions") tenant.quota.partitions = value.integer<unsigned>();
    }
  }
  return tenant;
}

void read(const Field& field, SignalRequest& request) {
  field.allow({"pid", "startTicks", "signal"});
  request.process = {field["pid"].integer<pid_t>(), field["startTicks"].integer<std::uint64_t>()};
  request.signal = field["signal"].integer<int>();
  if (request.signal < 1 || request.signal > 64) field["signal"].reject("signals are numbered from 1 to 64");
}

}  // namespace tranche::model
