#include "guest/memory/handles.h"

#include <array>
#include <map>
#include <optional>

#include "guest/link/devices.h"
#include "guest/link/driver.h"
#include "guest/memory/budget.h"
#include "wire/ledger.h"

namespace tranche::guest::handles {
namespace {

struct Physical {
  Handle handle;
  unsigned gpu;
  size_t bytes;
  unsigned references = 1;
  unsigned mappings = 0;
};

struct Table {
  // Held across the driver's call, which can reuse a handle or an address at once. Taken before an account's.
  std::mutex mutex;
  std::map<Handle, Physical> by_handle;
  std::map<CUdeviceptr, Handle> mapped_at;
};
constinit Lazy<Table> table;

// The caller holds the lock.
void credit_if_gone(const Physical& physical) {
  if (physical.references != 0 || physical.mappings != 0) return;
  account::Change(physical.gpu).credit(account::Kind::kAllocated, physical.bytes);
  table->by_handle.erase(Handle{physical.handle});
}

Physical* find(Handle handle) {
  const auto found = table->by_handle.find(handle);
  return found != table->by_handle.end() ? &found->second : nullptr;
}

}  // namespace

CUresult create(Handle* handle, size_t bytes, const CUmemAllocationProp* properties, DriverCall call) {
  if (handle == nullptr || properties == nullptr || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    return call();
  const std::optional<unsigned> gpu = devices::gpu_of(properties->location.id);
  if (!gpu) {
    // The driver has its own answer for a device that does not exist.
    TRANCHE_TRY(call());
    cuda.cuMemRelease(*handle);
    return CUDA_ERROR_INVALID_DEVICE;
  }
  TRANCHE_TRY(budget::charge(*gpu, account::Kind::kAllocated, bytes, call));
  const Lock lock(table->mutex);
  table->by_handle[*handle] = {*handle, *gpu, bytes};
  return CUDA_SUCCESS;
}

CUresult retain(Handle* handle, DriverCall call) {
  const Lock lock(table->mutex);
  TRANCHE_TRY(call());
  if (Physical* physical = find(*handle)) ++physical->references;
  return CUDA_SUCCESS;
}

CUresult release(Handle handle, DriverCall call) {
  const Lock lock(table->mutex);
  Physical* physical = find(handle);
  if (physical == nullptr) return call();
  const account::Change bracket(physical->gpu);
  TRANCHE_TRY(call());
  if (physical->references != 0) --physical->references;
  credit_if_gone(*physical);
  return CUDA_SUCCESS;
}

CUresult map(CUdeviceptr address, Handle handle, DriverCall call) {
  const Lock lock(table->mutex);
  TRANCHE_TRY(call());
  if (Physical* physical = find(handle)) {
    ++physical->mappings;
    table->mapped_at[address] = handle;
  }
  return CUDA_SUCCESS;
}

// One call can remove several mappings, on several GPUs.
CUresult unmap(CUdeviceptr address, size_t bytes, DriverCall call) {
  const Lock lock(table->mutex);
  const auto first = table->mapped_at.lower_bound(address);
  const auto last = table->mapped_at.lower_bound(wire::saturating_add(address, bytes));
  std::array<std::optional<account::Change>, wire::kMaxGpus> brackets;
  for (auto mapping = first; mapping != last; ++mapping) {
    const unsigned gpu = find(mapping->second)->gpu;
    if (!brackets[gpu]) brackets[gpu].emplace(gpu);
  }
  TRANCHE_TRY(call());
  for (auto mapping = first; mapping != last; ++mapping) {
    Physical& physical = *find(mapping->second);
    --physical.mappings;
    credit_if_gone(physical);
  }
  table->mapped_at.erase(first, last);
  return CUDA_SUCCESS;
}

}  // namespace tranche::guest::handles
