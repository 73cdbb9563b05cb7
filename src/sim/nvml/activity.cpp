// Utilisation, power and GPM, from the modelled time of kernels and copies.
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "sim/nvml/library.h"

namespace tranche::sim {
namespace {

struct Sample {
  int gpu = -1;
  Nanos taken_at = 0, kernel_ns = 0, dram_ns = 0, sm_ns = 0;
};

Sample& sample_of(nvmlGpmSample_t sample) { return out(reinterpret_cast<Sample*>(sample)); }

// Driver 580 does, by a segmentation fault.
void crash_if_another_thread_samples() {
  static std::atomic<bool> sampling;
  if (sampling.exchange(true)) std::abort();
  usleep(1000);
  sampling = false;
}

void measure(const Sample& first, const Sample& second, nvmlGpmMetric_t& metric) {
  const auto percent = [&](Nanos Sample::*counter, unsigned units) {
    const double share = static_cast<double>(second.*counter - first.*counter) /
                         static_cast<double>(second.taken_at - first.taken_at) / units;
    return std::min(100.0, 100 * share);
  };
  metric.nvmlReturn = NVML_SUCCESS;
  switch (metric.metricId) {
    case NVML_GPM_METRIC_GRAPHICS_UTIL:
      metric.value = percent(&Sample::kernel_ns, 1);
      break;
    case NVML_GPM_METRIC_SM_UTIL:
    case NVML_GPM_METRIC_SM_OCCUPANCY:
      // Modelled kernels that overlap may book the same SMs.
      metric.value = std::min(percent(&Sample::sm_ns, machine().config().model->sms), percent(&Sample::kernel_ns, 1));
      break;
    case NVML_GPM_METRIC_DRAM_BW_UTIL:
      metric.value = percent(&Sample::dram_ns, 1);
      break;
    default:
      metric.nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
  }
}

unsigned busy_percent(int gpu) { return machine().activity(gpu).kernels.recent_percent(now_ns()); }
unsigned most_milliwatts() { return 5000 * machine().config().model->sms; }

}  // namespace

extern "C" {

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  return answer(device, [&](int gpu) {
    require(!machine().mig().card(gpu).enabled, NVML_ERROR_NOT_SUPPORTED);
    const Activity& activity = machine().activity(gpu);
    out(rates) = {activity.kernels.recent_percent(now_ns()), activity.dram.recent_percent(now_ns())};
  });
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  return answer(device, [&](int gpu) { out(milliwatts) = most_milliwatts() / 1000 * (100 + 9 * busy_percent(gpu)); });
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* milliwatts) {
  return answer(device, [&](int) { out(milliwatts) = most_milliwatts(); });
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, int sensor, unsigned* celsius) {
  return answer(device, [&](int gpu) {
    require(sensor == NVML_TEMPERATURE_GPU);
    out(celsius) = 30 + busy_percent(gpu) * 2 / 5;
  });
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, int, unsigned*) {
  return answer(device, [](int) { require(false, NVML_ERROR_NOT_SUPPORTED); });
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t* support) {
  return answer(device, [&](int) {
    require(out(support).version == 1, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    support->isSupportedDevice = machine().config().gpm;
  });
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t* sample) {
  return answer([&] {
    nvmlGpmSample_t& result = out(sample);
    result = reinterpret_cast<nvmlGpmSample_t>(new Sample);
  });
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
  return answer([&] { delete &sample_of(sample); });
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
  crash_if_another_thread_samples();
  return answer(device, [&](int gpu) {
    require(machine().config().gpm, NVML_ERROR_NOT_SUPPORTED);
    const Activity& activity = machine().activity(gpu);
    sample_of(sample) = {gpu, now_ns(), activity.kernels.total_ns(), activity.dram.total_ns(), activity.sm_ns};
  });
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t* request) {
  return answer([&] {
    require(out(request).version == 1, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    const Sample& first = sample_of(request->sample1);
    const Sample& second = sample_of(request->sample2);
    require(first.gpu >= 0 && first.gpu == second.gpu && first.taken_at < second.taken_at);
    require(request->numMetrics > 0 && request->numMetrics <= std::size(request->metrics));
    for (unsigned i = 0; i < request->numMetrics; ++i) measure(first, second, request->metrics[i]);
  });
}

}  // extern "C"
}  // namespace tranche::sim
