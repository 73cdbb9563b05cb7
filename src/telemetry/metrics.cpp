#include "telemetry/metrics.h"

namespace tranche::telemetry {
namespace {

Labels with(Labels labels, const char* key, const std::string& value) {
  labels.emplace_back(key, value);
  return labels;
}

double share_of_card(Share share) { return 1.0 * share.basis_points / kWholeShare.basis_points; }

void expose_gpu(Exposition& out, const model::GpuReport& report) {
  const model::Gpu& gpu = report.gpu;
  const model::GpuActivity& activity = report.activity;
  const Labels labels{{"gpu", std::to_string(gpu.index)}, {"uuid", gpu.uuid}};
  const auto gauge = [&](const std::string& name, const char* help, std::optional<double> value) {
    out.gauge("tranche_gpu_" + name, help, labels, value);
  };
  out.gauge("tranche_gpu_info", "The card's model.", with(labels, "model", gpu.model), 1);
  gauge("healthy", "1 if it answers and takes partitions.", gpu.obstacle.empty());
  gauge("sms", "Its streaming multiprocessors.", gpu.layout.sms);
  gauge("partitions", "The partitions on it.", report.partitions);
  gauge("busy_ratio", "The part of the time in which any kernel ran.", ratio(activity.busy));
  gauge("sm_activity_ratio", "The part of its SMs' time in which they had a warp.", ratio(activity.sm_activity));
  gauge("sm_occupancy_ratio", "Resident warps, of the most that fit.", ratio(activity.sm_occupancy));
  gauge("memory_bandwidth_ratio", "The part of its memory bandwidth in use.", ratio(activity.dram_bandwidth));
  gauge("compute_requested_ratio", "The sum of its partitions' requests.", share_of_card(report.compute_requested));
  gauge("memory_usable_bytes", "Its memory, less what the driver keeps.", gpu.usable_bytes);
  gauge("memory_used_bytes", "In use by anything.", report.used_bytes);
  gauge("memory_reserved_bytes", "Promised to partitions.", report.reserved_bytes);
  gauge("memory_outside_bytes", "Held by programs in no partition.", report.outside_bytes);
  gauge("power_watts", "The board's draw.", activity.power_watts);
  gauge("power_limit_watts", "The limit on that.", activity.power_limit_watts);
  gauge("temperature_celsius", "Of the GPU itself.", activity.temperature_celsius);
}

void expose_placement(Exposition& out, const Labels& labels, const model::Placement& part) {
  const auto gauge = [&](const std::string& name, const char* help, std::optional<double> value) {
    out.gauge("tranche_partition_" + name, help, labels, value);
  };
  gauge("memory_request_bytes", "Its guarantee on this card.", part.memory_request_bytes);
  gauge("memory_limit_bytes", "Its ceiling on this card.", part.memory_limit_bytes);
  gauge("memory_used_bytes", "What it has on this card.", part.memory_used_bytes);
  gauge("memory_swapped_bytes", "What a suspend has moved from this card to the host.", part.memory_moved_bytes);
  gauge("busy_ratio", "The part of the last second in which it had work.", ratio(part.busy_percent));
  gauge("compute_used_ratio", "That, weighted by its part of the SMs.", ratio(part.compute_used_percent));
  gauge("sms_requested", "The SMs that it is guaranteed.", part.requested_sms);
  gauge("sms_held", "The SMs that its kernels may run on.", part.sms);
  gauge("sms_lent", "Of its request, those that active neighbours may use.", part.lent_sms);
  gauge("sms_borrowed", "Beyond its request, those that it may use while active.", part.borrowed_sms);
}

void expose_partition(Exposition& out, const Labels& labels, const model::Partition& partition) {
  const model::PartitionStatus& status = partition.status;
  out.gauge("tranche_partition_info", "Its priority class and isolation tier.",
            with(with(labels, "priority", word(partition.spec.priority)), "isolation", word(status.isolation)), 1);
  out.gauge("tranche_partition_state", "1 for the state that it is in.", with(labels, "state", word(status.state)), 1);
  out.gauge("tranche_partition_compute_request_ratio", "Its guaranteed part of each card.", labels,
            share_of_card(partition.spec.requested_compute()));
  out.counter("tranche_partition_throttled_seconds_total", "How long launches have waited for a turn or a limit.",
              labels, status.throttled_seconds);
  out.counter("tranche_partition_refusals_total", "Allocations answered with out-of-memory.", labels, status.refusals);
  out.counter("tranche_partition_swaps_total", "Suspends that have succeeded.", labels, status.swaps);
  if (status.engine) {
    out.counter("tranche_partition_engine_restarts_total", "Restarts of its engine.", labels, status.engine->restarts);
  }
  for (const model::Placement& part : status.gpus)
    expose_placement(out, with(labels, "gpu", std::to_string(part.index)), part);
}

void expose_traffic(Exposition& out, const std::string& prefix, const Labels& labels, const model::Traffic& traffic) {
  out.gauge(prefix + "requests_running", "Requests at an engine.", labels, traffic.running);
  for (const auto& [outcome, count] : {std::pair("completed", traffic.completed), std::pair("refused", traffic.refused),
                                       std::pair("failed", traffic.failed), std::pair("invalid", traffic.invalid),
                                       std::pair("cancelled", traffic.cancelled)}) {
    out.counter(prefix + "requests_total", "Requests that have ended.", with(labels, "outcome", outcome), count);
  }
  for (const auto& [result, count] :
       {std::pair("met", traffic.met_target), std::pair("missed", traffic.missed_target)}) {
    out.counter(prefix + "targets_total", "Requests that had latency targets.", with(labels, "result", result), count);
  }
  out.counter(prefix + "input_tokens_total", "Of requests that have ended.", labels, traffic.input_tokens);
  out.counter(prefix + "output_tokens_total", "Of requests that have ended.", labels, traffic.output_tokens);
  out.histogram(prefix + "ttft_seconds", "From a stream's arrival to its first token.", labels, traffic.ttft);
  out.histogram(prefix + "tpot_seconds", "A stream's mean time between later tokens.", labels, traffic.tpot);
}

}  // namespace

void expose(Exposition& out, const Observation& observation) {
  for (const model::GpuReport& report : observation.gpus) expose_gpu(out, report);
  for (const model::Partition& partition : observation.partitions) {
    Labels labels{{"tenant", partition.tenant}, {"partition", partition.name}};
    if (const auto& pod = partition.spec.pod)
      labels.insert(labels.end(), {{"namespace", partition.tenant}, {"pod", pod->name}, {"container", pod->container}});
    expose_partition(out, labels, partition);
    if (const auto total = observation.compute_seconds.find(partition.uid);
        total != observation.compute_seconds.end()) {
      out.counter("tranche_partition_compute_seconds_total", "Its own use, in seconds of a whole card.", labels,
                  total->second);
    }
    if (!partition.spec.serving || !observation.traffic) continue;
    const auto traffic = observation.traffic->find(partition.uid);
    expose_traffic(out, "tranche_partition_", labels,
                   traffic != observation.traffic->end() ? traffic->second : model::Traffic{});
  }
}

void expose(Exposition& out, const std::vector<model::Traffic>& by_tenant_and_model) {
  for (const model::Traffic& traffic : by_tenant_and_model) {
    const Labels labels{{"tenant", traffic.tenant}, {"model", traffic.model}};
    expose_traffic(out, "tranche_gateway_", labels, traffic);
    out.gauge("tranche_gateway_requests_waiting", "Requests in the queue.", labels, traffic.waiting);
    out.histogram("tranche_gateway_queue_seconds", "From arrival until an engine got it.", labels, traffic.queue);
  }
}

}  // namespace tranche::telemetry
