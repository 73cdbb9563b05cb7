#include "guest/memory/meter.h"

#include <unistd.h>

#include <array>

#include "guest/link/driver.h"
#include "guest/link/partition.h"
#include "guest/memory/account.h"
#include "guest/memory/nvml_processes.h"
#include "guest/memory/pools.h"
#include "guest/memory/view.h"

namespace tranche::guest::meter {
namespace {

struct Meter {
  std::atomic<nvmlDevice_t> device{nullptr};
  std::atomic<bool> unavailable{false};
  std::atomic<std::uint64_t> measured_at_ns{0};
};
constinit std::array<Meter, wire::kMaxGpus> meters;

// NVML counts its initialisations, so this one outlasts the program's own nvmlShutdown.
nvmlDevice_t device_of(unsigned gpu) {
  Meter& meter = meters[gpu];
  if (meter.device.load() == nullptr && !meter.unavailable.load()) {
    nvmlDevice_t device = nullptr;
    const bool found = load_nvml(Load::kAlways) && nvml.nvmlInit_v2() == NVML_SUCCESS &&
                       view::find_device(gpu, &device) == NVML_SUCCESS;
    meter.device = found ? device : nullptr;
    meter.unavailable = !found;
  }
  return meter.device.load();
}

std::optional<std::uint64_t> read_own_use(unsigned gpu) {
  nvmlDevice_t device = device_of(gpu);
  if (device == nullptr) return std::nullopt;

  // Depending on the driver, NVML gives a PID in the host's namespace or in the asker's; and older ones list MPS
  // clients only in the second list.
  std::vector<nvmlProcessInfo_t> processes;
  for (const auto* list :
       {&nvml.nvmlDeviceGetComputeRunningProcesses_v3, &nvml.nvmlDeviceGetMPSComputeRunningProcesses_v3}) {
    if (list_processes(*list, device, processes) != NVML_SUCCESS) continue;
    for (const unsigned pid : {partition::slot().host_pid.load(), static_cast<unsigned>(getpid())}) {
      for (const nvmlProcessInfo_t& process : processes) {
        if (pid != 0 && process.pid == pid && process.usedGpuMemory != kNvmlValueNotAvailable) {
          return process.usedGpuMemory;
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void measure(unsigned gpu) {
  if (partition::slot().contexts.load() == 0) return;
  const std::uint64_t began_ns = monotonic_ns();
  bool invisible = false;
  const bool believed = account::reconcile(gpu, [&] {
    // A pool can shrink at any moment, which would pass for the driver having shrunk.
    const std::uint64_t pooled = pools::refresh(gpu);
    const std::optional<std::uint64_t> total = read_own_use(gpu);
    invisible = !total;
    return pools::refresh(gpu) == pooled ? total : std::nullopt;
  });
  if (believed || invisible) meters[gpu].measured_at_ns = began_ns;
}

void measure_if_older(unsigned gpu, std::uint64_t max_age_ns) {
  const std::uint64_t measured_at_ns = meters[gpu].measured_at_ns.load();
  if (measured_at_ns == 0 || monotonic_ns() - measured_at_ns > max_age_ns) measure(gpu);
}

void invalidate(unsigned gpu) { meters[gpu].measured_at_ns = 0; }

void measure_growth(unsigned gpu) {
  invalidate(gpu);
  measure(gpu);
}

}  // namespace tranche::guest::meter
