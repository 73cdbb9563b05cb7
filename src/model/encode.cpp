// Writes the model as JSON.
#include <algorithm>
#include <cmath>

#include "base/state_directory.h"
#include "model/codec.h"
#include "model/json_text.h"
#include "model/mig_codec.h"

namespace tranche::model {
namespace {

Json percent(Share share) { return share.basis_points / 100.0; }
Json tenths(std::optional<double> value) {
  return value && std::isfinite(*value) ? Json(std::round(*value * 10) / 10) : Json(std::nullopt);
}
Json tenths(std::optional<Share> share) {
  return share ? Json(spell(Share{(share->basis_points + 5) / 10 * 10})) : Json(std::nullopt);
}
Json or_null(const std::string& value) { return value.empty() ? Json(std::nullopt) : Json(value); }

Members manifest(const char* kind, const Members& metadata, const Members& spec) {
  return {{"apiVersion", kApiVersion}, {"kind", kind}, {"metadata", object(metadata)}, {"spec", object(spec)}};
}

Json with_status(Members members, const Members& status) {
  members.emplace_back("status", object(status));
  return object(members);
}

Json engine_json(const EngineSpec& engine) {
  Members env;
  for (const auto& [name, value] : engine.env) env.emplace_back(name, engine.env_withheld ? Json(std::nullopt) : value);
  Members members{{"command", array(engine.command)}, {"env", object(env)}};
  if (engine.env_file) members.emplace_back("envFile", *engine.env_file);
  if (engine.working_directory) members.emplace_back("workingDir", *engine.working_directory);
  if (engine.ready) members.emplace_back("ready", *engine.ready);
  members.insert(members.end(), {{"restart", word(engine.restart)},
                                 {"startTimeout", spell(engine.start_timeout)},
                                 {"drainTimeout", spell(engine.drain_timeout)}});
  return object(members);
}

Json engine_json(const std::optional<EngineStatus>& engine) {
  if (!engine) return std::nullopt;
  return object({{"ready", engine->ready},
                 {"port", engine->port},
                 {"pid", engine->pid},
                 {"restarts", engine->restarts},
                 {"lastExit", or_null(engine->last_exit)}});
}

Json serving_json(const ServingSpec& serving) {
  Members members{{"models", array(serving.models)}};
  if (serving.url) members.emplace_back("url", serving.url->spelling());
  if (serving.api_key_file) members.emplace_back("apiKeyFile", *serving.api_key_file);
  if (!serving.tenants.empty()) members.emplace_back("tenants", array(serving.tenants));
  Members slo;
  if (serving.slo.ttft) slo.emplace_back("ttft", spell(*serving.slo.ttft));
  if (serving.slo.tpot) slo.emplace_back("tpot", spell(*serving.slo.tpot));
  members.insert(members.end(), {{"slo", object(slo)},
                                 {"maxConcurrent", serving.max_concurrent},
                                 {"overload", word(serving.overload)},
                                 {"maxWait", spell(serving.max_wait)},
                                 {"maxQueued", serving.max_queued}});
  return object(members);
}

Members partition_manifest(const Partition& partition) {
  const PartitionSpec& spec = partition.spec;
  Members metadata{{"name", partition.name}, {"tenant", partition.tenant}};
  if (!partition.uid.empty()) metadata.emplace_back("uid", partition.uid);
  Members compute;
  // To a latency partition, a request that is left out would mean the default.
  if (spec.requested_compute() > Share{} || spec.priority == Priority::kLatency) {
    compute.emplace_back("request", spell(spec.requested_compute()));
  }
  if (spec.compute_limit) compute.emplace_back("limit", spell(*spec.compute_limit));
  Members gpus{{"count", spec.gpu_count}};
  if (spec.gpu_select) gpus.emplace_back("select", *spec.gpu_select);
  if (spec.visible_gpus) gpus.emplace_back("visible", *spec.visible_gpus);
  if (spec.mig_profile) gpus.emplace_back("profile", spec.mig_profile->spelling());
  if (spec.mig_start) gpus.emplace_back("start", *spec.mig_start);
  if (spec.mps_pool) gpus.emplace_back("pool", *spec.mps_pool);
  Members members{{"memory", object({{"request", spell(spec.memory_request)}, {"limit", spell(spec.memory_limit)}})},
                  {"compute", object(compute)},
                  {"priority", word(spec.priority)},
                  {"trust", word(spec.trust)},
                  {"isolation", word(spec.isolation)},
                  {"gpus", object(gpus)}};
  // A client of the first release refuses keys that it does not know, except in the status.
  if (spec.account) members.emplace_back("account", *spec.account);
  if (spec.engine) members.emplace_back("engine", engine_json(*spec.engine));
  if (spec.serving) members.emplace_back("serving", serving_json(*spec.serving));
  if (spec.suspend_after) members.emplace_back("suspendAfter", spell(*spec.suspend_after));
  if (spec.rightsize) members.emplace_back("rightsize", Json::finished(encode_rightsize(*spec.rightsize)));
  if (spec.pod) members.emplace_back("pod", Json::finished(encode_pod(*spec.pod)));
  return manifest("Partition", metadata, members);
}

Json placement_json(const Placement& placement) {
  std::vector<unsigned> units;
  for (unsigned unit = 0; unit < 64; ++unit) {
    if ((placement.fence >> unit & 1U) != 0) units.push_back(unit);
  }
  Members members{{"index", placement.index},
                  {"uuid", placement.uuid},
                  {"memoryRequestBytes", placement.memory_request_bytes},
                  {"memoryLimitBytes", placement.memory_limit_bytes},
                  {"memoryUsedBytes", placement.memory_used_bytes},
                  {"memoryExcessBytes", placement.memory_excess_bytes},
                  {"memoryBorrowedBytes", placement.memory_borrowed_bytes},
                  {"requestedSms", placement.requested_sms},
                  {"sms", placement.sms},
                  {"lentSms", placement.lent_sms},
                  {"borrowedSms", placement.borrowed_sms},
                  {"fence", units.empty() ? Json(std::nullopt) : array(units, std::identity())},
                  {"busyPercent", tenths(placement.busy_percent)},
                  {"computeUsedPercent", tenths(placement.compute_used_percent)},
                  {"timeShare", tenths(placement.time_share)}};
  if (placement.boost_sms > 0) members.emplace_back("boostSms", placement.boost_sms);
  if (placement.instance) members.emplace_back("instance", instance_json(*placement.instance));
  return object(members);
}

Json process_json(std::optional<ProcessId> process) {
  return process ? object({{"pid", process->pid}, {"startTicks", process->start_ticks}}) : Json(std::nullopt);
}

Json suspension_json(const std::optional<SuspensionStatus>& suspension) {
  if (!suspension) return std::nullopt;
  return object({{"phase", word(suspension->phase)},
                 {"hostBytes", suspension->host_bytes},
                 {"residentBytes", suspension->resident_bytes},
                 {"wakesOnDemand", suspension->wakes_on_demand},
                 {"stranded", suspension->stranded}});
}

Json to_json(const Partition& partition) {
  const PartitionStatus& status = partition.status;
  return with_status(partition_manifest(partition), {{"state", word(status.state)},
                                                     {"reason", status.reason},
                                                     {"created", status.created},
                                                     {"generation", partition.generation},
                                                     {"resourceVersion", partition.resource_version()},
                                                     {"account", partition.account},
                                                     {"declared", status.lifetime.declared},
                                                     {"successor", status.lifetime.successor},
                                                     {"engine", engine_json(status.engine)},
                                                     {"suspension", suspension_json(status.suspension)},
                                                     {"waiter", process_json(status.lifetime.waiter)},
                                                     {"isolation", word(status.isolation)},
                                                     {"gpus", array(status.gpus, placement_json)},
                                                     {"memoryUsedBytes", status.memory_used_bytes()},
                                                     {"computeUsedPercent", tenths(status.compute_used_percent())},
                                                     {"active", status.active},
                                                     {"throttledSeconds", tenths(status.throttled_seconds)},
                                                     {"processes", status.processes},
                                                     {"refusals", status.refusals},
                                                     {"swaps", status.swaps},
                                                     {"pinnedBytes", status.pinned_bytes},
                                                     {"unfencedLaunches", status.unfenced_launches},
                                                     {"warnings", array(status.warnings)},
                                                     {"simulated", status.simulated}});
}

Json to_json(const PartitionPatch& patch) {
  const auto setting = [](PartitionPatch::Setting share) { return share ? Json(spell(*share)) : Json(std::nullopt); };
  Members compute;
  if (patch.compute_request) compute.emplace_back("request", setting(*patch.compute_request));
  if (patch.compute_limit) compute.emplace_back("limit", setting(*patch.compute_limit));
  Members memory;
  if (patch.memory_request) memory.emplace_back("request", spell(*patch.memory_request));
  if (patch.memory_limit) memory.emplace_back("limit", spell(*patch.memory_limit));
  Members spec{{"compute", object(compute)}};
  if (!memory.empty()) spec.emplace_back("memory", object(memory));
  return object({{"spec", object(spec)}});
}

Json to_json(const Applied& applied) {
  const auto change_json = [](const Change& change) {
    return object({{"kind", change.kind},
                   {"name", change.name},
                   {"action", word(change.action)},
                   {"differences", array(change.differences)},
                   {"state", or_null(change.state ? word(*change.state) : "")},
                   {"gpus", array(change.gpus, std::identity())},
                   {"reason", change.reason},
                   {"warnings", array(change.warnings)}});
  };
  return object(
      {{"items", array(applied.changes, change_json)}, {"dryRun", applied.dry_run}, {"simulated", applied.simulated}});
}

Members tenant_spec(const Tenant& tenant, bool with_defaults = false) {
  Members quota;
  if (tenant.quota.memory_bytes) quota.emplace_back("memory", spell(Size(*tenant.quota.memory_bytes)));
  if (tenant.quota.compute) quota.emplace_back("compute", spell(*tenant.quota.compute));
  if (tenant.quota.partitions) quota.emplace_back("partitions", *tenant.quota.partitions);
  Members spec{{"quota", object(quota)}};
  // A client of the first release refuses these, so they are left out where nobody has set them.
  if (tenant.weight != 1 || with_defaults) spec.emplace_back("weight", tenant.weight);
  if (!tenant.users.empty()) spec.emplace_back("users", array(tenant.users));
  return spec;
}

Members tenant_manifest(const Tenant& tenant) {
  return manifest("Tenant", {{"name", tenant.name}}, tenant_spec(tenant));
}

Json to_json(const GatewaySettings& gateway) {
  return object({{"account", gateway.account},
                 {"maxBody", spell(Size(gateway.max_body_bytes))},
                 {"maxConnections", gateway.max_connections}});
}

Json to_json(const MpsSettings& mps) {
  Members pools;
  for (const PoolSpec& pool : mps.pools) {
    Members members{{"gpu", pool.gpu}, {"localityDomains", pool.locality_domains}};
    if (pool.sms) members.emplace_back("sms", *pool.sms);
    if (pool.weight) members.emplace_back("weight", *pool.weight);
    pools.emplace_back(pool.name, object(members));
  }
  Members members{{"pools", object(pools)}};
  if (!mps.timeslice.empty()) members.emplace_back("timeslice", mps.timeslice);
  return object(members);
}

Json to_json(const Config& config) {
  Members tenants;
  for (const Tenant& tenant : config.tenants) tenants.emplace_back(tenant.name, object(tenant_spec(tenant, true)));
  Members reserves;
  for (const Reserve& reserve : config.reserves) reserves.emplace_back(reserve.gpus.value_or(""), spell(reserve.size));
  const auto selector_json = [](const Selector& selector) { return selector.gpus.value_or("all"); };
  const bool for_every_card = config.reserves.size() == 1 && !config.reserves.front().gpus;
  return object({{"stopGrace", spell(config.stop_grace)},
                 {"borrowersWindow", spell(config.borrowers_window)},
                 {"suspendDrain", spell(config.suspend_drain)},
                 {"suspendBudget", spell(config.suspend_budget)},
                 {"suspendPinned", config.suspend_pinned ? Json(spell(*config.suspend_pinned)) : Json(std::nullopt)},
                 {"suspendTurn", spell(config.suspend_turn)},
                 {"zeroMemory", config.zero_memory},
                 {"sampleInterval", spell(config.sample_interval)},
                 {"historySize", spell(Size(config.history_bytes))},
                 {"placement", word(config.placement)},
                 {"reserve", for_every_card ? reserves.front().second : object(reserves)},
                 {"mpsMultiUser", config.mps_multi_user},
                 {"mig", object({{"gpus", array(config.mig_gpus, selector_json)}})},
                 {"mps", to_json(config.mps)},
                 {"cdiDirectory", config.cdi_directory},
                 {"gateway", to_json(config.gateway)},
                 {"tenants", object(tenants)}});
}

Json to_json(const LogPage& page) { return object({{"from", page.from}, {"next", page.next}, {"text", page.text}}); }

Json to_json(const Tenant& tenant) {
  return with_status(tenant_manifest(tenant), {{"source", word(tenant.source)},
                                               {"resourceVersion", resource_version(tenant)},
                                               {"memoryReservedBytes", tenant.usage.memory_bytes},
                                               {"computeRequestedPercent", percent(tenant.usage.compute)},
                                               {"partitions", tenant.usage.partitions}});
}

Json to_json(const GpuReport& report) {
  const Gpu& gpu = report.gpu;
  return with_status(manifest("Gpu", {{"name", gpu.uuid}},
                              {{"index", gpu.index},
                               {"uuid", gpu.uuid},
                               {"model", gpu.model},
                               {"pciDeviceId", text("0x{:08X}", gpu.pci_device_id)},
                               {"computeCapability", gpu.compute_capability},
                               {"driverVersion", gpu.driver_version},
                               {"cudaVersion", gpu.cuda_version},
                               {"memoryTotalBytes", gpu.total_bytes},
                               {"memoryUsableBytes", gpu.usable_bytes},
                               {"sms", gpu.layout.sms},
                               {"smGroupSize", gpu.layout.group_size},
                               {"smGroups", gpu.layout.groups},
                               {"leftoverSms", gpu.layout.leftover}}),
                     {{"state", gpu.obstacle.empty() ? "Ready" : "Unavailable"},
                      {"reason", gpu.obstacle},
                      {"memoryUsedBytes", report.used_bytes},
                      {"memoryReservedBytes", report.reserved_bytes},
                      {"memoryOutsideBytes", report.outside_bytes},
                      {"memorySetAsideBytes", report.set_aside_bytes},
                      {"memoryUnreservedBytes", report.unreserved_bytes},
                      {"computeRequestedPercent", percent(report.compute_requested)},
                      {"partitions", report.partitions},
                      {"mig", report.mig ? mig_json(*report.mig) : Json(std::nullopt)},
                      {"busyPercent", report.activity.busy},
                      {"smActivityPercent", report.activity.sm_activity},
                      {"dramBandwidthPercent", report.activity.dram_bandwidth},
                      {"smOccupancyPercent", report.activity.sm_occupancy},
                      {"powerWatts", report.activity.power_watts},
                      {"powerLimitWatts", report.activity.power_limit_watts},
                      {"temperatureCelsius", report.activity.temperature_celsius},
                      {"simulated", report.simulated}});
}

Json to_json(const Event& event) {
  return with_status(manifest("Event", {{"name", std::to_string(event.id)}, {"tenant", or_null(event.tenant)}}, {}),
                     {{"time", event.time},
                      {"severity", word(event.severity)},
                      {"reason", event.reason},
                      {"partition", or_null(event.partition)},
                      {"partitionUid", or_null(event.partition_uid)},
                      {"message", event.message}});
}

Json to_json(const Host& host) {
  return object({{"version", host.version}, {"pid", host.pid}, {"simulate", host.simulate}});
}

Json to_json(const Check& check) {
  return object({{"name", check.name}, {"verdict", word(check.verdict)}, {"detail", check.detail}});
}

Json to_json(const LaunchSpec& spec) {
  const auto mount_json = [](const Mount& mount) {
    return object(
        {{"hostPath", mount.host_path}, {"containerPath", mount.container_path}, {"readOnly", mount.read_only}});
  };
  return object({{"directory", spec.directory},
                 {"preload", spec.preload},
                 {"libraryPath", spec.library_path},
                 {"clearPrefixes", array(spec.clear_prefixes)},
                 {"environment", object(Members(spec.environment.begin(), spec.environment.end()))},
                 {"mounts", array(spec.mounts, mount_json)},
                 {"devices", array(spec.devices)},
                 {"driverLimit", spec.driver_limit}});
}

Json to_json(const SignalRequest& request) {
  return object(
      {{"pid", request.process.pid}, {"startTicks", request.process.start_ticks}, {"signal", request.signal}});
}

Json to_json(const Problem& problem) { return object({{"error", object({{"message", problem.message}})}}); }

template <typename Item>
Json to_json(const std::vector<Item>& items) {
  return object({{"items", array(items, [](const Item& item) { return to_json(item); })}});
}

}  // namespace

template <typename Value>
std::string encode(const Value& value) {
  return to_json(value).text;
}

template std::string encode(const Partition&);
template std::string encode(const PartitionPatch&);
template std::string encode(const Tenant&);
template std::string encode(const Applied&);
template std::string encode(const GpuReport&);
template std::string encode(const Host&);
template std::string encode(const Config&);
template std::string encode(const GatewaySettings&);
template std::string encode(const LogPage&);
template std::string encode(const LaunchSpec&);
template std::string encode(const SignalRequest&);
template std::string encode(const Problem&);
template std::string encode(const std::vector<Partition>&);
template std::string encode(const std::vector<Tenant>&);
template std::string encode(const std::vector<GpuReport>&);
template std::string encode(const std::vector<Event>&);
template std::string encode(const std::vector<Check>&);

std::string resource_version(const Tenant& tenant) { return digest(object(tenant_spec(tenant)).text); }

std::string encode_manifests(const Manifests& manifests) {
  std::vector<Json> items;
  const auto add = [&](const char* kind, const std::string& name, const Members& members) {
    const auto expected = manifests.versions.find({kind, name});
    items.push_back(expected == manifests.versions.end()
                        ? object(members)
                        : with_status(members, {{"resourceVersion", expected->second}}));
  };
  for (const Tenant& tenant : manifests.tenants) add("Tenant", tenant.name, tenant_manifest(tenant));
  for (const Partition& partition : manifests.partitions)
    add("Partition", partition.name, partition_manifest(partition));
  return object({{"items", array(items, std::identity())}}).text;
}

std::string encode_manifest(const Partition& partition) { return object(partition_manifest(partition)).text; }

}  // namespace tranche::model
