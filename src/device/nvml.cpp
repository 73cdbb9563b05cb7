#include "device/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <set>

#include "abi/api.h"
#include "base/error.h"
#include "device/handle.h"

namespace tranche::device {
namespace {

using namespace abi;

constexpr const char* kWayOut = "check the NVIDIA driver with nvidia-smi, or try Tranche with --simulate h100";

nvmlDevice_t handle(const abi::Nvml& api, const model::Gpu& gpu) { return find_handle(api, gpu).device; }

Health health_by_action(unsigned action) {
  using enum Health::State;
  switch (action) {
    case NVML_GPU_RECOVERY_ACTION_NONE:
      return {kHealthy, {}};
    case NVML_GPU_RECOVERY_ACTION_GPU_RESET:
      return {kNeedsRecovery, "the driver asks for a reset of the card"};
    case NVML_GPU_RECOVERY_ACTION_NODE_REBOOT:
      return {kNeedsRecovery, "the driver asks for a reboot of the host"};
    case NVML_GPU_RECOVERY_ACTION_DRAIN_P2P:
      return {kNeedsRecovery, "the driver asks that its peer-to-peer traffic stop"};
    case NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET:
      return {kNeedsRecovery, "the driver asks for a reset of the card once its work has ended"};
    default:
      return {kNeedsRecovery, text("the driver asks for recovery action {}, which nvidia-smi -q names", action)};
  }
}

Health health_by_error(nvmlReturn_t error) {
  using enum Health::State;
  switch (error) {
    case NVML_ERROR_GPU_IS_LOST:
      return {kNeedsRecovery, "it has fallen off the bus, which usually takes a reboot of the host"};
    case NVML_ERROR_NOT_FOUND:
      return {kNeedsRecovery, "the driver no longer lists it"};
    case NVML_ERROR_RESET_REQUIRED:
      return health_by_action(NVML_GPU_RECOVERY_ACTION_GPU_RESET);
    default:
      return {kUnknown, text("NVML does not answer for it (error {})", static_cast<int>(error))};
  }
}

template <typename Call>
std::vector<nvmlProcessInfo_t> list_processes(const Call& call, nvmlDevice_t device) {
  std::vector<nvmlProcessInfo_t> processes(64);
  for (;;) {
    auto count = static_cast<unsigned>(processes.size());
    const nvmlReturn_t result = call(device, &count, processes.data());
    if (result != NVML_ERROR_INSUFFICIENT_SIZE) {
      processes.resize(result == NVML_SUCCESS ? count : 0);
      return processes;
    }
    processes.resize(std::max<std::size_t>(count, processes.size()) * 2);
  }
}

// Only root may ask a card in MIG mode for its memory, so for others it is that of its instances.
nvmlReturn_t read_memory(const abi::Nvml& api, nvmlDevice_t card, nvmlMemory_v2_t& memory) {
  const nvmlReturn_t result = api.nvmlDeviceGetMemoryInfo_v2(card, &memory);
  if (result != NVML_ERROR_NO_PERMISSION || !is_in_mig_mode(api, card)) return result;
  memory = {.version = kNvmlMemoryVersion2};
  std::set<unsigned> counted;
  for (const auto& [device, instance] : mig_devices(api, card)) {
    nvmlMemory_v2_t part{.version = kNvmlMemoryVersion2};
    if (!counted.insert(instance).second || api.nvmlDeviceGetMemoryInfo_v2(device, &part) != NVML_SUCCESS) continue;
    memory.total += part.total;
    memory.used += part.used;
  }
  return NVML_SUCCESS;
}

// A process may be on several of the lists, each time with the same memory.
void note_processes(const abi::Nvml& api, nvmlDevice_t device, std::optional<unsigned> instance,
                    std::vector<model::GpuProcess>& processes) {
  const auto note = [&](const nvmlProcessInfo_t& info) -> model::GpuProcess& {
    const auto pid = static_cast<pid_t>(info.pid);
    const auto known = std::ranges::find(processes, pid, &model::GpuProcess::pid);
    model::GpuProcess& process = known != processes.end() ? *known : processes.emplace_back();
    process.pid = pid;
    process.instance = instance;
    if (info.usedGpuMemory != kNvmlValueNotAvailable) {
      process.bytes = std::max<std::uint64_t>(process.bytes, info.usedGpuMemory);
    }
    return process;
  };
  for (const auto& info : list_processes(api.nvmlDeviceGetComputeRunningProcesses_v3, device)) {
    note(info).has_context = true;
  }
  for (const auto& info : list_processes(api.nvmlDeviceGetMPSComputeRunningProcesses_v3, device)) {
    model::GpuProcess& process = note(info);
    process.mps_client = true;
    process.has_context = process.has_context || process.bytes > 0;
  }
  for (const auto& info : list_processes(api.nvmlDeviceGetGraphicsRunningProcesses_v3, device)) note(info);
}

model::Gpu describe(const abi::Nvml& api, unsigned index) {
  model::Gpu gpu{.index = index};
  nvmlDevice_t device = nullptr;
  std::array<char, 96> uuid{};
  std::array<char, 96> name{};
  nvmlMemory_v2_t memory{.version = kNvmlMemoryVersion2};
  nvmlReturn_t result = api.nvmlDeviceGetHandleByIndex_v2(index, &device);
  if (result == NVML_SUCCESS) result = api.nvmlDeviceGetUUID(device, uuid.data(), uuid.size());
  if (result == NVML_SUCCESS) result = api.nvmlDeviceGetName(device, name.data(), name.size());
  if (result == NVML_SUCCESS) result = read_memory(api, device, memory);
  gpu.uuid = uuid.data();
  gpu.model = name.data();
  if (result != NVML_SUCCESS) {
    gpu.obstacle = text("NVML cannot describe it (error {}); check it with nvidia-smi", static_cast<int>(result));
    return gpu;
  }
  gpu.total_bytes = memory.total;
  gpu.usable_bytes = minus(memory.total, memory.reserved);

  if (unsigned minor = 0; api.nvmlDeviceGetMinorNumber(device, &minor) == NVML_SUCCESS) gpu.minor = minor;
  if (nvmlPciInfo_t pci{}; api.nvmlDeviceGetPciInfo_v3(device, &pci) == NVML_SUCCESS) {
    gpu.pci_bus_id = pci.busId;
    gpu.pci_device_id = pci.pciDeviceId;
  }
  if (int major = 0, minor = 0; api.nvmlDeviceGetCudaComputeCapability(device, &major, &minor) == NVML_SUCCESS)
    gpu.compute_capability = text("{}.{}", major, minor);
  if (int cuda = 0; api.nvmlSystemGetCudaDriverVersion_v2(&cuda) == NVML_SUCCESS)
    gpu.cuda_version = text("{}.{}", cuda / 1000, cuda % 1000 / 10);
  if (std::array<char, 80> version{}; api.nvmlSystemGetDriverVersion(version.data(), version.size()) == NVML_SUCCESS)
    gpu.driver_version = version.data();
  if (int mode = 0;
      api.nvmlDeviceGetComputeMode(device, &mode) == NVML_SUCCESS && mode == NVML_COMPUTEMODE_PROHIBITED) {
    gpu.obstacle = "its compute mode is Prohibited; change that with nvidia-smi -c";
  }
  return gpu;
}

}  // namespace

Nvml::Nvml(const std::optional<std::string>& directory) : api_(std::make_unique<abi::Nvml>()) {
  const std::string library = directory ? text("{}/{}", *directory, kNvmlLibrary) : kNvmlLibrary;
  void* loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (loaded == nullptr) fail(Code::kUnavailable, "no NVIDIA driver was found ({}); {}", dlerror(), kWayOut);
  api_->load(loaded, dlsym);
  const nvmlReturn_t result = api_->nvmlInit_v2();
  if (result == NVML_ERROR_DRIVER_NOT_LOADED) fail(Code::kUnavailable, "the NVIDIA driver is not loaded; {}", kWayOut);
  if (result != NVML_SUCCESS) {
    fail(Code::kUnavailable, "NVML does not start (error {}); {}", static_cast<int>(result), kWayOut);
  }
}

Nvml::~Nvml() { api_->nvmlShutdown(); }

std::string Nvml::driver_version() const {
  std::array<char, 80> version{};
  return api_->nvmlSystemGetDriverVersion(version.data(), version.size()) == NVML_SUCCESS ? version.data() : "unknown";
}

std::vector<model::Gpu> Nvml::gpus() const {
  unsigned count = 0;
  if (api_->nvmlDeviceGetCount_v2(&count) != NVML_SUCCESS || count == 0) {
    fail(Code::kUnavailable, "the NVIDIA driver shows no GPU; {}", kWayOut);
  }
  std::vector<model::Gpu> gpus;
  for (unsigned index = 0; index < count; ++index) gpus.push_back(describe(*api_, index));
  return gpus;
}

model::GpuSample Nvml::sample(const model::Gpu& gpu) const {
  model::GpuSample sample;
  nvmlDevice_t device = handle(*api_, gpu);
  if (device == nullptr) return sample;

  if (is_in_mig_mode(*api_, device)) {
    for (const auto& [part, instance] : mig_devices(*api_, device))
      note_processes(*api_, part, instance, sample.processes);
  } else {
    note_processes(*api_, device, std::nullopt, sample.processes);
  }

  // Read after the lists, so that memory freed in between is not taken for a stranger's.
  nvmlMemory_v2_t memory{.version = kNvmlMemoryVersion2};
  if (read_memory(*api_, device, memory) == NVML_SUCCESS) sample.used_bytes = memory.used;
  return sample;
}

Health Nvml::health(const model::Gpu& gpu) const {
  const auto [device, found] = find_handle(*api_, gpu);
  if (found != NVML_SUCCESS) return health_by_error(found);

  nvmlFieldValue_t action{.fieldId = NVML_FI_DEV_GET_GPU_RECOVERY_ACTION};
  nvmlReturn_t result = api_->nvmlDeviceGetFieldValues(device, 1, &action);
  if (result == NVML_SUCCESS) result = action.nvmlReturn;
  if (result == NVML_SUCCESS) return health_by_action(action.value.uiVal);
  if (result == NVML_ERROR_GPU_IS_LOST || result == NVML_ERROR_RESET_REQUIRED) return health_by_error(result);

  // NVML may remember a handle and a UUID, but has to ask the card for this.
  nvmlMemory_v2_t memory{.version = kNvmlMemoryVersion2};
  result = read_memory(*api_, device, memory);
  if (result != NVML_SUCCESS) return health_by_error(result);
  return {Health::State::kUnknown, "this driver does not say whether a card needs recovery"};
}

}  // namespace tranche::device
