// The same readings under dcgm-exporter's names, units and labels.
#include <set>

#include "telemetry/metrics.h"

namespace tranche::telemetry {
namespace {

Labels labels_of(const model::Gpu& gpu, const std::string& host) {
  return {{"gpu", std::to_string(gpu.index)},
          {"UUID", gpu.uuid},
          {"pci_bus_id", gpu.pci_bus_id},
          {"device", text("nvidia{}", gpu.minor.value_or(gpu.index))},
          {"modelName", gpu.model},
          {"Hostname", host},  // the exporter has used both spellings
          {"hostname", host}};
}

void expose_use(Exposition& out, const Labels& labels, std::optional<double> percent,
                std::optional<std::uint64_t> used_bytes, std::uint64_t total_bytes) {
  out.gauge("DCGM_FI_DEV_GPU_UTIL", "Compute use in percent.", labels, percent);
  if (!used_bytes) return;
  out.gauge("DCGM_FI_DEV_FB_USED", "Memory in use, in MiB.", labels, *used_bytes / kMiB);
  out.gauge("DCGM_FI_DEV_FB_FREE", "Memory that is free, in MiB.", labels, minus(total_bytes, *used_bytes) / kMiB);
}

void expose_card(Exposition& out, const Labels& labels, const model::GpuReport& report) {
  const model::GpuActivity& activity = report.activity;
  out.gauge("DCGM_FI_DEV_FB_RESERVED", "Memory that the driver keeps, in MiB.", labels,
            minus(report.gpu.total_bytes, report.gpu.usable_bytes) / kMiB);
  out.gauge("DCGM_FI_DEV_MEM_COPY_UTIL", "Time in which memory was read or written, in percent.", labels,
            activity.memory_busy);
  out.gauge("DCGM_FI_DEV_GPU_TEMP", "Degrees Celsius.", labels, activity.temperature_celsius);
  out.gauge("DCGM_FI_DEV_POWER_USAGE", "Watts.", labels, activity.power_watts);
  out.gauge("DCGM_FI_DEV_SM_CLOCK", "MHz.", labels, activity.sm_clock_mhz);
  out.gauge("DCGM_FI_PROF_GR_ENGINE_ACTIVE", "The engine's busy time, from 0 to 1.", labels,
            ratio(activity.engine_activity));
  out.gauge("DCGM_FI_PROF_SM_ACTIVE", "SM activity, from 0 to 1.", labels, ratio(activity.sm_activity));
  out.gauge("DCGM_FI_PROF_SM_OCCUPANCY", "SM occupancy, from 0 to 1.", labels, ratio(activity.sm_occupancy));
  out.gauge("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "Tensor cores' activity, from 0 to 1.", labels,
            ratio(activity.tensor_activity));
  out.gauge("DCGM_FI_PROF_DRAM_ACTIVE", "Memory bandwidth in use, from 0 to 1.", labels,
            ratio(activity.dram_bandwidth));
}

}  // namespace

void expose_as_dcgm(Exposition& out, const Observation& observation, DcgmSeries series, const std::string& host) {
  // A card has its own series or its partitions', never both, so that no sum counts anything twice.
  std::set<unsigned> divided;
  for (const model::Partition& partition : observation.partitions) {
    if (series != DcgmSeries::kPartitions) break;
    for (const model::Placement& part : partition.status.gpus) {
      Labels labels = labels_of(observation.gpus.at(part.index).gpu, host);
      const model::PodSpec pod = partition.spec.pod.value_or(model::PodSpec{partition.name, partition.name});
      labels.insert(labels.end(), {{"namespace", partition.tenant}, {"pod", pod.name}, {"container", pod.container}});
      if (partition.spec.pod) labels.emplace_back("partition", partition.name);
      expose_use(out, labels, part.compute_used_percent, part.memory_used_bytes, part.memory_limit_bytes);
      divided.insert(part.index);
    }
  }
  for (const model::GpuReport& report : observation.gpus) {
    const Labels labels = labels_of(report.gpu, host);
    expose_card(out, labels, report);
    if (divided.contains(report.gpu.index)) continue;
    expose_use(out, labels, report.activity.busy, report.used_bytes, report.gpu.usable_bytes);
  }
}

}  // namespace tranche::telemetry
