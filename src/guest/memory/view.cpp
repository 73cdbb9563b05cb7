#include "guest/memory/view.h"

#include <algorithm>
#include <array>

#include "guest/link/driver.h"
#include "guest/link/gate.h"
#include "guest/link/partition.h"
#include "guest/memory/account.h"
#include "guest/memory/ipc.h"
#include "guest/memory/meter.h"

namespace tranche::guest::view {
namespace {

std::optional<unsigned> gpu_named_as(nvmlDevice_t device) {
  std::array<char, 96> uuid{};
  if (nvml.nvmlDeviceGetUUID(device, uuid.data(), uuid.size()) != NVML_SUCCESS) return std::nullopt;
  return partition::gpu_with_uuid(uuid.data());
}

nvmlDevice_t search_card(nvmlDevice_t card, unsigned gpu) {
  if (!partition::is_instance(gpu)) return gpu_named_as(card) == gpu ? card : nullptr;
  unsigned count = 0;
  nvml.nvmlDeviceGetMaxMigDeviceCount(card, &count);
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    if (nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index, &device) == NVML_SUCCESS && gpu_named_as(device) == gpu)
      return device;
  }
  return nullptr;
}

}  // namespace

Memory memory(unsigned gpu) {
  partition::reap_dead_processes();
  ipc::inherit_orphans();
  if (gate::attached()) meter::measure(gpu);
  const std::uint64_t total = account::apparent_size(gpu);
  return {total, wire::saturating_sub(total, account::room(gpu))};
}

// NVML's search by UUID ends at a lost card that it only passes, whereas one by index can step over it.
nvmlReturn_t find_device(unsigned gpu, nvmlDevice_t* device) {
  const nvmlReturn_t result = nvml.nvmlDeviceGetHandleByUUID(partition::grant().gpus[gpu].uuid.data(), device);
  unsigned count = 0;
  if (result == NVML_SUCCESS || device == nullptr || nvml.nvmlDeviceGetCount_v2(&count) != NVML_SUCCESS) return result;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t card = nullptr;
    if (nvml.nvmlDeviceGetHandleByIndex_v2(index, &card) != NVML_SUCCESS) continue;
    if (nvmlDevice_t found = search_card(card, gpu)) {
      *device = found;
      return NVML_SUCCESS;
    }
  }
  return result;
}

nvmlReturn_t find_card(unsigned gpu, nvmlDevice_t* card) {
  if (!partition::is_instance(gpu)) return find_device(gpu, card);
  nvmlDevice_t instance = nullptr;
  const nvmlReturn_t result = find_device(gpu, &instance);
  return result == NVML_SUCCESS ? nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance, card) : result;
}

std::optional<unsigned> gpu_of(nvmlDevice_t card) {
  const std::optional<unsigned> gpu = gpu_named_as(card);
  return gpu ? gpu : instance_on(card);
}

std::optional<unsigned> instance_on(nvmlDevice_t card) {
  for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) {
    nvmlDevice_t own = nullptr;
    if (partition::is_instance(gpu) && find_card(gpu, &own) == NVML_SUCCESS && own == card) return gpu;
  }
  return std::nullopt;
}

nvmlDevice_t counted_as(nvmlDevice_t card) {
  const std::optional<unsigned> gpu = instance_on(card);
  nvmlDevice_t instance = nullptr;
  return gpu && find_device(*gpu, &instance) == NVML_SUCCESS ? instance : card;
}

}  // namespace tranche::guest::view
