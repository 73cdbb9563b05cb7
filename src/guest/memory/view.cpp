#include "guest/memory/view.h"

#include <algorithm>
#include <array>

#include "guest/link/driver.h"
#include "guest/link/gate.h"
#include "guest/link/partition.h"
#include "guest/memory/account.h"
#include "guest/memory/meter.h"

namespace tranche::guest::view {

Memory memory(unsigned gpu) {
  partition::reap_dead_processes();
  if (gate::attached()) meter::measure(gpu);
  const std::uint64_t total = account::limit(gpu);
  return {total, std::min(account::partition_use(gpu), total)};
}

std::optional<unsigned> gpu_of(nvmlDevice_t device) {
  std::array<char, 96> uuid{};
  if (nvml.nvmlDeviceGetUUID(device, uuid.data(), uuid.size()) != NVML_SUCCESS) return std::nullopt;
  return partition::gpu_with_uuid(uuid.data());
}

}  // namespace tranche::guest::view
