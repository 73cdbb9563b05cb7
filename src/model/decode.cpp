// Reads what a daemon wrote.
#include <cmath>

#include "model/codec.h"
#include "model/mig_codec.h"

namespace tranche::model {
namespace {

std::uint64_t wide(const Field& field) { return field.integer<std::uint64_t>(); }
unsigned narrow(const Field& field) { return field.integer<unsigned>(); }
Share percent(const Field& field) { return {static_cast<std::uint32_t>(std::lround(field.real() * 100))}; }

std::string string_or_empty(const Field& parent, std::string_view key) {
  const auto field = parent.find(key);
  return field ? field->string() : "";
}

std::optional<double> reading(const Field& parent, std::string_view key) {
  const auto field = parent.find(key);
  return field ? std::optional(field->real()) : std::nullopt;
}

Placement read_placement(const Field& field) {
  Placement placement{.uuid = field["uuid"].string(),
                      .index = narrow(field["index"]),
                      .memory_request_bytes = wide(field["memoryRequestBytes"]),
                      .memory_limit_bytes = wide(field["memoryLimitBytes"]),
                      .memory_used_bytes = wide(field["memoryUsedBytes"]),
                      .requested_sms = narrow(field["requestedSms"]),
                      .sms = narrow(field["sms"]),
                      .busy_percent = reading(field, "busyPercent"),
                      .compute_used_percent = reading(field, "computeUsedPercent")};
  if (const auto excess = field.find("memoryExcessBytes")) placement.memory_excess_bytes = wide(*excess);
  if (const auto borrowed = field.find("memoryBorrowedBytes")) placement.memory_borrowed_bytes = wide(*borrowed);
  if (const auto boost = field.find("boostSms")) placement.boost_sms = narrow(*boost);
  if (const auto lent = field.find("lentSms")) placement.lent_sms = narrow(*lent);
  if (const auto borrowed = field.find("borrowedSms")) placement.borrowed_sms = narrow(*borrowed);
  if (const auto share = field.find("timeShare")) placement.time_share = share->parse(parse_share_or_zero);
  if (const auto instance = field.find("instance")) read(*instance, placement.instance.emplace());
  if (const auto fence = field.find("fence")) {
    for (const Field& unit : fence->items()) placement.fence |= Fence{1} << narrow(unit) % 64;
  }
  return placement;
}

EngineStatus read_engine_status(const Field& field) {
  EngineStatus status{.ready = field["ready"].boolean(),
                      .restarts = narrow(field["restarts"]),
                      .last_exit = string_or_empty(field, "lastExit")};
  if (const auto port = field.find("port")) status.port = port->integer<std::uint16_t>();
  if (const auto pid = field.find("pid")) status.pid = pid->integer<pid_t>();
  return status;
}

}  // namespace

void read(const Field& field, Partition& partition) {
  partition = read_manifest(field, true);
  partition.uid = field["metadata"]["uid"].string();
  const Field status = field["status"];
  partition.status = {.state = status["state"].parse(parse_word<State>),
                      .reason = status["reason"].string(),
                      .created = status["created"].string(),
                      .isolation = status["isolation"].parse(parse_word<Isolation>),
                      .warnings = status["warnings"].strings(),
                      .processes = narrow(status["processes"]),
                      .refusals = wide(status["refusals"]),
                      .unfenced_launches = wide(status["unfencedLaunches"]),
                      .simulated = status["simulated"].boolean()};
  // Records of the first release lack these.
  if (const auto active = status.find("active")) partition.status.active = active->boolean();
  if (const auto declared = status.find("declared")) partition.status.lifetime.declared = declared->boolean();
  if (const auto waiter = status.find("waiter")) {
    partition.status.lifetime.waiter = ProcessId{(*waiter)["pid"].integer<pid_t>(), wide((*waiter)["startTicks"])};
  }
  if (const auto successor = status.find("successor")) partition.status.lifetime.successor = successor->string();
  if (const auto engine = status.find("engine")) partition.status.engine = read_engine_status(*engine);
  if (const auto suspension = status.find("suspension")) {
    partition.status.suspension = {(*suspension)["phase"].parse(parse_word<SuspensionPhase>),
                                   wide((*suspension)["hostBytes"]), wide((*suspension)["residentBytes"]),
                                   (*suspension)["wakesOnDemand"].boolean(), (*suspension)["stranded"].boolean()};
  }
  if (const auto swaps = status.find("swaps")) partition.status.swaps = wide(*swaps);
  if (const auto pinned = status.find("pinnedBytes")) partition.status.pinned_bytes = wide(*pinned);
  if (const auto generation = status.find("generation")) partition.generation = wide(*generation);
  partition.account = string_or_empty(status, "account");
  partition.status.throttled_seconds = reading(status, "throttledSeconds").value_or(0);
  for (const Field& placement : status["gpus"].items()) partition.status.gpus.push_back(read_placement(placement));
}

void read(const Field& field, Tenant& tenant) {
  tenant = read_tenant_spec(field["spec"]);
  tenant.name = field["metadata"]["name"].string();
  const Field status = field["status"];
  tenant.usage = {wide(status["memoryReservedBytes"]), percent(status["computeRequestedPercent"]),
                  narrow(status["partitions"])};
  if (const auto source = status.find("source")) tenant.source = source->parse(parse_word<Source>);
}

void read(const Field& field, Applied& applied) {
  applied = {.dry_run = field["dryRun"].boolean(), .simulated = field["simulated"].boolean()};
  for (const Field& item : field["items"].items()) {
    Change change{.kind = item["kind"].string(),
                  .name = item["name"].string(),
                  .action = item["action"].parse(parse_word<Action>),
                  .differences = item["differences"].strings(),
                  .reason = item["reason"].string()};
    if (const auto state = item.find("state")) change.state = state->parse(parse_word<State>);
    if (const auto warnings = item.find("warnings")) change.warnings = warnings->strings();
    for (const Field& gpu : item["gpus"].items()) change.gpus.push_back(narrow(gpu));
    applied.changes.push_back(std::move(change));
  }
}

void read(const Field& field, GpuReport& report) {
  const Field spec = field["spec"];
  const Field status = field["status"];
  report.gpu = {.index = narrow(spec["index"]),
                .uuid = spec["uuid"].string(),
                .model = spec["model"].string(),
                .total_bytes = wide(spec["memoryTotalBytes"]),
                .usable_bytes = wide(spec["memoryUsableBytes"]),
                .layout = {narrow(spec["sms"]), narrow(spec["smGroupSize"]), narrow(spec["smGroups"]),
                           narrow(spec["leftoverSms"])},
                .obstacle = status["reason"].string()};
  if (const auto id = spec.find("pciDeviceId"); id && id->string().starts_with("0x"))
    report.gpu.pci_device_id = parse_integer<std::uint32_t>(id->string().substr(2), 16).value_or(0);
  report.gpu.compute_capability = string_or_empty(spec, "computeCapability");
  report.gpu.driver_version = string_or_empty(spec, "driverVersion");
  report.gpu.cuda_version = string_or_empty(spec, "cudaVersion");
  if (const auto set_aside = status.find("memorySetAsideBytes")) report.set_aside_bytes = wide(*set_aside);
  if (const auto mig = status.find("mig")) read(*mig, report.mig.emplace());
  if (const auto used = status.find("memoryUsedBytes")) report.used_bytes = wide(*used);
  report.reserved_bytes = wide(status["memoryReservedBytes"]);
  report.outside_bytes = wide(status["memoryOutsideBytes"]);
  report.unreserved_bytes = wide(status["memoryUnreservedBytes"]);
  report.compute_requested = percent(status["computeRequestedPercent"]);
  report.partitions = narrow(status["partitions"]);
  report.activity = {reading(status, "busyPercent"),          reading(status, "smActivityPercent"),
                     reading(status, "dramBandwidthPercent"), reading(status, "smOccupancyPercent"),
                     reading(status, "powerWatts"),           reading(status, "powerLimitWatts"),
                     reading(status, "temperatureCelsius")};
  report.simulated = status["simulated"].boolean();
}

void read(const Field& field, Event& event) {
  const Field status = field["status"];
  event = {.id = wide(field["metadata"]["name"]),
           .time = status["time"].string(),
           .severity = status["severity"].parse(parse_word<Severity>),
           .reason = status["reason"].string(),
           .partition = string_or_empty(status, "partition"),
           .partition_uid = string_or_empty(status, "partitionUid"),
           .tenant = string_or_empty(field["metadata"], "tenant"),
           .message = status["message"].string()};
}

void read(const Field& field, LogPage& page) {
  page = {wide(field["from"]), wide(field["next"]), field["text"].string()};
}

void read(const Field& field, Host& host) {
  host = {field["version"].string(), field["pid"].integer<pid_t>()};
  if (const auto simulate = field.find("simulate")) host.simulate = simulate->string();
}

void read(const Field& field, Check& check) {
  check = {field["name"].string(), field["verdict"].parse(parse_word<Verdict>), field["detail"].string()};
}

void read(const Field& field, LaunchSpec& spec) {
  spec = {.directory = field["directory"].string(),
          .preload = field["preload"].string(),
          .clear_prefixes = field["clearPrefixes"].strings(),
          .devices = field["devices"].strings()};
  if (const auto limit = field.find("driverLimit")) spec.driver_limit = limit->boolean();
  if (const auto path = field.find("libraryPath")) spec.library_path = path->string();
  for (const auto& [name, value] : field["environment"].entries()) spec.environment[name] = value.string();
  for (const Field& mount : field["mounts"].items()) {
    spec.mounts.push_back({mount["hostPath"].string(), mount["containerPath"].string(), mount["readOnly"].boolean()});
  }
}

void read(const Field& field, Problem& problem) { problem.message = field["error"]["message"].string(); }

}  // namespace tranche::model
