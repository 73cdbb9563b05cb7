// tranche get: what there is.
#include <algorithm>

#include "cli/connect.h"
#include "cli/output.h"
#include "model/codec.h"
#include "policy/tiers.h"

namespace tranche::cli {
namespace {

constexpr const char* kNothing = "-";

std::string reading(std::optional<double> percent) { return percent ? text("{:.0f}%", *percent) : kNothing; }
std::string share(Share value) { return value == Share{} ? kNothing : spell(value); }

Table tabulate(const std::vector<model::GpuReport>& reports) {
  Table table{{"GPU", "MODEL", "USABLE", "USED", "RESERVED", "UNRESERVED", "PARTITIONS", "SMS", "REQUESTED",
               "SM ACTIVITY", "BANDWIDTH", "STATE"}};
  for (const model::GpuReport& report : reports) {
    const model::Gpu& gpu = report.gpu;
    table.push_back({std::to_string(gpu.index), gpu.model, approximate(gpu.usable_bytes),
                     report.used_bytes ? approximate(*report.used_bytes) : kNothing, approximate(report.reserved_bytes),
                     approximate(report.unreserved_bytes), std::to_string(report.partitions),
                     std::to_string(gpu.layout.sms), share(report.compute_requested),
                     reading(report.activity.sm_activity), reading(report.activity.dram_bandwidth),
                     !gpu.obstacle.empty()               ? "Unavailable: " + gpu.obstacle
                     : report.mig && report.mig->enabled ? "Ready, in MIG mode"
                                                         : "Ready"});
  }
  return table;
}

Table tabulate_instances(const std::vector<model::GpuReport>& reports) {
  Table table{{"GPU", "ID", "PROFILE", "START", "USABLE", "USED", "SMS", "ORIGIN", "PARTITIONS", "UUID"}};
  for (const model::GpuReport& report : reports) {
    for (const model::GpuInstance& instance : report.mig.value_or(model::MigCard{}).instances) {
      for (const auto& part : instance.parts.empty() ? std::vector<model::ComputeInstance>(1) : instance.parts) {
        table.push_back({std::to_string(report.gpu.index), std::to_string(instance.id),
                         part.slices > 0 ? instance_of(*report.mig, instance, part).name() : instance.profile,
                         instance.start ? std::to_string(*instance.start) : kNothing,
                         approximate(instance.usable_bytes), approximate(instance.used_bytes), std::to_string(part.sms),
                         word(instance.origin), instance.holders.empty() ? kNothing : join(instance.holders, ","),
                         part.uuid.empty() ? kNothing : part.uuid});
      }
    }
  }
  return table;
}

Table tabulate_profiles(const std::vector<model::GpuReport>& reports) {
  Table table{{"GPU", "PROFILE", "ID", "USABLE", "SMS", "MOST", "SLICES", "STARTS"}};
  for (const model::GpuReport& report : reports) {
    for (const model::MigProfile& profile : report.mig.value_or(model::MigCard{}).profiles) {
      std::vector<std::string> starts;
      for (const unsigned start : profile.starts) starts.push_back(std::to_string(start));
      table.push_back({std::to_string(report.gpu.index), profile.name, std::to_string(profile.id),
                       approximate(profile.usable_bytes), std::to_string(profile.sms), std::to_string(profile.most),
                       std::to_string(profile.memory_slices), join(starts, ",")});
    }
  }
  return table;
}

Table tabulate(const std::vector<model::Partition>& partitions) {
  Table table{{"NAME", "TENANT", "STATE", "GPU", "ISOLATION", "PRIORITY", "USED", "LIMIT", "REQUESTED", "SMS",
               "PROCESSES", "REFUSALS", "COMPUTE", "PORT"}};
  for (const model::Partition& partition : partitions) {
    const model::PartitionStatus& status = partition.status;
    const bool waits = status.state == model::State::kPending;
    std::vector<std::string> gpus;
    std::vector<std::string> sms;
    for (const model::Placement& placement : status.gpus) {
      gpus.push_back(text("{}{}", placement.index, placement.instance ? "/" + placement.instance->name() : ""));
      sms.push_back(placement.fence == 0 && !placement.instance ? "all" : std::to_string(placement.sms));
    }
    table.push_back({partition.name, partition.tenant, word(status.state), waits ? kNothing : join(gpus, ","),
                     waits                                          ? kNothing
                     : policy::has_own_card(partition.spec, status) ? "whole card"
                                                                    : word(status.isolation),
                     word(partition.spec.priority), approximate(status.memory_used_bytes()),
                     (waits ? spell(partition.spec.memory_limit) : approximate(status.memory_limit_bytes())) +
                         (status.memory_excess_bytes() > 0 ? " (pending)" : ""),
                     share(partition.spec.requested_compute()), waits ? kNothing : join(sms, ","),
                     std::to_string(status.processes), std::to_string(status.refusals),
                     reading(status.compute_used_percent()),
                     status.engine && status.engine->port ? std::to_string(*status.engine->port) : kNothing});
  }
  return table;
}

Table tabulate(const std::vector<model::Tenant>& tenants) {
  Table table{{"NAME", "MEMORY", "QUOTA", "COMPUTE", "QUOTA", "PARTITIONS", "QUOTA", "WEIGHT", "SOURCE", "USERS"}};
  for (const auto& [name, quota, usage, weight, source, users] : tenants) {
    table.push_back({name, approximate(usage.memory_bytes),
                     quota.memory_bytes ? approximate(*quota.memory_bytes) : kNothing, spell(usage.compute),
                     quota.compute ? spell(*quota.compute) : kNothing, std::to_string(usage.partitions),
                     quota.partitions ? std::to_string(*quota.partitions) : kNothing, std::to_string(weight),
                     word(source), users.empty() ? kNothing : join(users, ",")});
  }
  return table;
}

Table tabulate(const std::vector<model::Event>& events) {
  Table table{{"TIME", "SEVERITY", "REASON", "PARTITION", "MESSAGE"}};
  for (const model::Event& event : events) {
    table.push_back({event.time, word(event.severity), event.reason,
                     event.partition.empty() ? kNothing : event.partition, event.message});
  }
  return table;
}

Table tabulate(const std::vector<model::Traffic>& items) {
  Table table{{"TENANT", "MODEL", "WAITING", "RUNNING", "COMPLETED", "REFUSED", "FAILED", "TOKENS IN", "OUT",
               "QUEUE P50/P99", "TTFT P50/P99", "TPOT P50/P99", "ATTAINMENT"}};
  const auto times = [](const model::Latencies& latencies) {
    return latencies.count > 0 ? text("{:.1f}/{:.1f} ms", latencies.p50_ms, latencies.p99_ms) : kNothing;
  };
  for (const model::Traffic& item : items) {
    std::vector<std::string> row{item.tenant, item.model};
    for (const std::uint64_t count : {item.waiting, item.running, item.completed, item.refused, item.failed,
                                      item.input_tokens, item.output_tokens}) {
      row.push_back(std::to_string(count));
    }
    const auto attainment = item.attainment_percent();
    row.insert(row.end(), {times(item.queue), times(item.ttft), times(item.tpot),
                           attainment ? text("{:.1f}%", *attainment) : kNothing});
    table.push_back(std::move(row));
  }
  return table;
}

// The widths are fixed, because later events are not known yet.
std::string line(const std::vector<std::string>& cells) {
  return text("{:24}  {:8}  {:14}  {:16}  {}\n", cells[0], cells[1], cells[2], cells[3], cells[4]);
}

// It starts no daemon after the first, since that would undo a shutdown or race a service manager.
[[noreturn]] void watch_events(const Context& context, const GetFlags& flags) {
  if (flags.name) model::parse_name(*flags.name);
  const client::Client client = connect(context);
  bool waiting = false;
  const auto opened = [&] {
    if (std::exchange(waiting, false)) tell("the daemon is back");
  };
  const auto show = [&](const model::Event& event, const std::string& json) {
    if (flags.output == "table") return print(line(tabulate(std::vector{event}).back()));
    print(flags.output == "json" ? json + "\n" : "---\n" + model::json_to_yaml(json));
  };
  if (context.driver.simulate) tell("the GPUs are simulated");
  if (flags.output == "table") print(line(tabulate(std::vector<model::Event>{}).front()));
  for (client::Watch watch{flags.name, 0, opened, show, tell};; std::this_thread::sleep_for(200ms)) {
    try {
      client.follow(watch);
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable) throw;
      if (!std::exchange(waiting, true)) tell("the daemon has gone; waiting for the next");
    }
  }
}

}  // namespace

int get(const Context& context, const GetFlags& flags) {
  const std::vector<std::string_view> kinds{"gpus",   "partitions", "tenants",   "events",
                                            "config", "traffic",    "instances", "profiles"};
  const std::string kind = std::ranges::count(kinds, flags.kind) > 0 ? flags.kind : flags.kind + "s";
  model::index_of_word(std::ranges::count(kinds, kind) > 0 ? kind : flags.kind, kinds);
  model::index_of_word(flags.output, {"table", "json", "yaml"});
  if (flags.watch && kind != "events") fail(Code::kInvalid, "only events can be watched; drop --watch");
  if (flags.watch) watch_events(context, flags);

  const auto show = [&](const auto& items) {
    if (flags.output == "table") return print(tabulate(items), context.driver.simulate.has_value());
    print_as(flags.output, model::encode(items));
  };
  const client::Client client = connect(context);
  if (kind == "config") {
    if (flags.name) fail(Code::kInvalid, "there is one configuration; drop {}", quote(*flags.name));
    print_as(flags.output, client.config());
  }
  if (kind == "gpus" || kind == "instances" || kind == "profiles") {
    const std::vector<model::GpuReport> reports = client.gpus(flags.name);
    const auto of_mig = kind == "instances" ? tabulate_instances : tabulate_profiles;
    kind == "gpus" || flags.output != "table" ? show(reports)
                                              : print(of_mig(reports), context.driver.simulate.has_value());
  }
  if (kind == "partitions") show(client.partitions(flags.name));
  if (kind == "tenants") show(client.tenants(flags.name));
  if (kind == "events") show(client.events(flags.name));
  if (kind == "traffic") show(client.traffic(flags.name));
  return 0;
}

}  // namespace tranche::cli
