#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "model/mig.h"
#include "model/traits.h"

namespace tranche::model {

inline constexpr const char* kNeedsOfSwap = "that needs virtual memory management, and a driver for CUDA 12.5 or later";

// What does not change while the daemon runs.
struct Gpu {
  unsigned index = 0;  // as in NVML and nvidia-smi
  std::string uuid;
  std::string model;
  std::optional<unsigned> minor;  // of its device file
  std::uint64_t total_bytes = 0;
  std::uint64_t usable_bytes = 0;  // the total, less what the driver keeps
  SmLayout layout;
  std::string obstacle;             // why it takes no partitions, if so
  std::string pci_bus_id;           // the daemon's own
  bool can_swap = true;             // its driver has what it takes to move memory to the host
  std::uint32_t pci_device_id = 0;  // with the vendor's in its lower half
  std::string compute_capability;   // like 9.0; this and the next two are empty where NVML does not say
  std::string driver_version;
  std::string cuda_version;  // the latest that the driver runs
};

struct GpuProcess {
  pid_t pid = 0;
  std::uint64_t bytes = 0;
  bool has_context = false;  // a CUDA context, as opposed to graphics or a bare connection to MPS
  bool mps_client = false;
  std::optional<unsigned> instance;  // the id of its GPU instance
};

// A card at one moment.
struct GpuSample {
  std::optional<std::uint64_t> used_bytes;  // nothing if the card did not answer
  std::vector<GpuProcess> processes;
};

// Percentages, where the name has no unit. An unknown reading stays unknown.
struct GpuActivity {
  std::optional<double> busy;
  std::optional<double> sm_activity;
  std::optional<double> dram_bandwidth;
  std::optional<double> sm_occupancy;
  std::optional<double> power_watts;
  std::optional<double> power_limit_watts;
  std::optional<double> temperature_celsius;
  // Only /metrics has the rest.
  std::optional<double> engine_activity;
  std::optional<double> tensor_activity;
  std::optional<double> memory_busy;
  std::optional<double> sm_clock_mhz;
};

struct GpuReport {
  Gpu gpu;
  std::optional<std::uint64_t> used_bytes;
  std::uint64_t reserved_bytes = 0;    // by partitions
  std::uint64_t outside_bytes = 0;     // held by programs in none of them
  std::uint64_t unreserved_bytes = 0;  // the most that another partition could have
  Share compute_requested;
  unsigned partitions = 0;
  GpuActivity activity;
  bool simulated = false;
  std::optional<MigCard> mig;
  std::uint64_t set_aside_bytes = 0;  // by the configuration's `reserve`
};

// Whether `selector` is the card's index, the start of its UUID, or a part of its model's name.
bool selects(std::string_view selector, const Gpu& gpu);

}  // namespace tranche::model
