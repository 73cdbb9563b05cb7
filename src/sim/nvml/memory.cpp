// A card's memory, and who holds it.
#include "sim/nvml/library.h"

namespace tranche::sim {
namespace {

enum class List { kCompute, kMps, kGraphics };

bool belongs(const ProcessUse& use, List list) {
  if (use.pid <= 0 || list == List::kGraphics) return false;
  return list == List::kMps ? use.mps_server != 0 : use.contexts != 0 || use.bytes != 0;
}

void describe(const ProcessUse& use, nvmlProcessInfo_v1_t& info) { info = {static_cast<unsigned>(use.pid), use.bytes}; }

void describe(const ProcessUse& use, nvmlProcessInfo_t& info) {
  constexpr unsigned kNoInstance = ~0U;
  info = {static_cast<unsigned>(use.pid), use.bytes, kNoInstance, kNoInstance};
}

template <typename Info>
nvmlReturn_t list_processes(List list, nvmlDevice_t device, unsigned* count, Info* infos) {
  return answer(device, [&](int gpu) {
    std::vector<ProcessUse> found = machine().processes(gpu);
    std::erase_if(found, [&](const ProcessUse& use) { return !belongs(use, list); });
    const unsigned room = std::exchange(out(count), found.size());
    require(found.size() <= room, NVML_ERROR_INSUFFICIENT_SIZE);
    for (const ProcessUse& use : found) describe(use, out(infos++));
  });
}

}  // namespace

extern "C" {

// The first version counts the driver's reservation as used, and the second reports it apart.
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return answer(device, [&](int gpu) {
    const Model& model = *machine().config().model;
    const std::uint64_t used = machine().used_bytes(gpu);
    out(memory) = {model.total_bytes, model.usable_bytes() - used, model.reserved_bytes + used};
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  return answer(device, [&](int gpu) {
    require(out(memory).version == kNvmlMemoryVersion2, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    const Model& model = *machine().config().model;
    const std::uint64_t used = machine().used_bytes(gpu);
    *memory = {kNvmlMemoryVersion2, model.total_bytes, model.reserved_bytes, model.usable_bytes() - used, used};
  });
}

#define PROCESS_LISTS(symbol, list)                                                          \
  nvmlReturn_t symbol(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_v1_t* infos) {   \
    return list_processes(list, device, count, infos);                                       \
  }                                                                                          \
  nvmlReturn_t symbol##_v2(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) { \
    return list_processes(list, device, count, infos);                                       \
  }                                                                                          \
  nvmlReturn_t symbol##_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) { \
    return list_processes(list, device, count, infos);                                       \
  }

PROCESS_LISTS(nvmlDeviceGetComputeRunningProcesses, List::kCompute)
PROCESS_LISTS(nvmlDeviceGetMPSComputeRunningProcesses, List::kMps)
PROCESS_LISTS(nvmlDeviceGetGraphicsRunningProcesses, List::kGraphics)

}  // extern "C"
}  // namespace tranche::sim
