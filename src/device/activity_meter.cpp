#include "device/activity_meter.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "device/handle.h"

namespace tranche::device {
namespace {

using namespace abi;
using Reading = std::optional<double> model::GpuActivity::*;

// NVML is meant to be thread-safe, but driver 580 crashes in nvmlGpmSampleGet when threads use GPM at once.
std::mutex gpm_mutex;

// Nothing if the call fails, or gives one of NVML's sentinels.
template <typename Call, typename... Arguments>
std::optional<double> read_sensor(unsigned most, double unit, const Call& call, Arguments... arguments) {
  unsigned value = 0;
  return call(arguments..., &value) == NVML_SUCCESS && value <= most ? std::optional(value * unit) : std::nullopt;
}

void read_sensors(const abi::Nvml& api, nvmlDevice_t device, model::GpuActivity& activity) {
  if (nvmlUtilization_t rates{}; api.nvmlDeviceGetUtilizationRates(device, &rates) == NVML_SUCCESS) {
    if (rates.gpu <= 100) activity.busy = rates.gpu;
    if (rates.memory <= 100) activity.memory_busy = rates.memory;
  }
  constexpr unsigned kMostMilliwatts = 10'000'000;
  activity.power_watts = read_sensor(kMostMilliwatts, 1e-3, api.nvmlDeviceGetPowerUsage, device);
  activity.power_limit_watts = read_sensor(kMostMilliwatts, 1e-3, api.nvmlDeviceGetEnforcedPowerLimit, device);
  activity.temperature_celsius = read_sensor(200, 1, api.nvmlDeviceGetTemperature, device, NVML_TEMPERATURE_GPU);
  activity.sm_clock_mhz = read_sensor(100'000, 1, api.nvmlDeviceGetClockInfo, device, NVML_CLOCK_SM);
}

}  // namespace

// GPM's counters at one moment, or nothing on a card without them.
class ActivityMeter::Counters {
 public:
  Counters(const abi::Nvml& api, nvmlDevice_t device) : api_(api) {
    const std::lock_guard lock(gpm_mutex);
    nvmlGpmSupport_t support{.version = 1};
    valid_ = device != nullptr && api.nvmlGpmQueryDeviceSupport(device, &support) == NVML_SUCCESS &&
             support.isSupportedDevice != 0 && api.nvmlGpmSampleAlloc(&sample_) == NVML_SUCCESS &&
             api.nvmlGpmSampleGet(device, sample_) == NVML_SUCCESS;
  }
  Counters(const Counters&) = delete;
  Counters& operator=(const Counters&) = delete;
  ~Counters() {
    const std::lock_guard lock(gpm_mutex);
    if (sample_ != nullptr) api_.nvmlGpmSampleFree(sample_);
  }

  model::GpuActivity since(const Counters& earlier) const {
    if (!valid_ || !earlier.valid_) return {};
    constexpr std::array<std::pair<unsigned, Reading>, 5> kWanted{
        {{NVML_GPM_METRIC_SM_UTIL, &model::GpuActivity::sm_activity},
         {NVML_GPM_METRIC_SM_OCCUPANCY, &model::GpuActivity::sm_occupancy},
         {NVML_GPM_METRIC_DRAM_BW_UTIL, &model::GpuActivity::dram_bandwidth},
         {NVML_GPM_METRIC_GRAPHICS_UTIL, &model::GpuActivity::engine_activity},
         {NVML_GPM_METRIC_ANY_TENSOR_UTIL, &model::GpuActivity::tensor_activity}}};
    nvmlGpmMetricsGet_t query{
        .version = 1, .numMetrics = kWanted.size(), .sample1 = earlier.sample_, .sample2 = sample_};
    for (std::size_t i = 0; i < kWanted.size(); ++i) query.metrics[i].metricId = kWanted[i].first;
    const std::lock_guard lock(gpm_mutex);
    if (api_.nvmlGpmMetricsGet(&query) != NVML_SUCCESS) return {};
    model::GpuActivity activity;
    for (std::size_t i = 0; i < kWanted.size(); ++i) activity.*kWanted[i].second = percentage(query.metrics[i]);
    return activity;
  }

 private:
  // A busy card can read a little over 100. NaN and NVML's sentinels fail the test.
  static std::optional<double> percentage(const nvmlGpmMetric_t& metric) {
    const bool sane = metric.nvmlReturn == NVML_SUCCESS && metric.value >= 0 && metric.value <= 110;
    return sane ? std::optional(std::min(metric.value, 100.0)) : std::nullopt;
  }

  const abi::Nvml& api_;
  nvmlGpmSample_t sample_ = nullptr;
  bool valid_ = false;
};

ActivityMeter::ActivityMeter(const Nvml& nvml, std::vector<model::Gpu> gpus)
    : api_(*nvml.api_), gpus_(std::move(gpus)) {
  for (const model::Gpu& gpu : gpus_)
    earlier_.push_back(std::make_unique<Counters>(api_, find_handle(api_, gpu).device));
}

ActivityMeter::~ActivityMeter() = default;

std::vector<model::GpuActivity> ActivityMeter::read() {
  std::vector<model::GpuActivity> activities;
  for (std::size_t i = 0; i < gpus_.size(); ++i) {
    nvmlDevice_t device = find_handle(api_, gpus_[i]).device;
    auto counters = std::make_unique<Counters>(api_, device);
    model::GpuActivity& activity = activities.emplace_back(counters->since(*earlier_[i]));
    earlier_[i] = std::move(counters);
    if (device != nullptr) read_sensors(api_, device, activity);
  }
  return activities;
}

std::vector<model::GpuActivity> watch_activity(const Nvml& nvml, std::vector<model::Gpu> gpus, Duration window) {
  ActivityMeter meter(nvml, std::move(gpus));
  std::this_thread::sleep_for(window);
  return meter.read();
}

}  // namespace tranche::device
