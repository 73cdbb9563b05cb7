// What an address is.
#include "sim/cuda/context.h"
#include "sim/cuda/entry.h"
#include "sim/cuda/pool.h"
#include "sim/cuda/vmm.h"

namespace tranche::sim {
namespace {

template <typename T>
void put(void* value, std::type_identity_t<T> content) {
  at(static_cast<T*>(value)) = content;
}

int ordinal_of(const Region& region) {
  constexpr int kNoDevice = -2;
  if (region.memory) return device_of(region.memory->gpu());
  return region.context != nullptr ? device_of(region.context->gpu) : kNoDevice;
}

unsigned memory_type_of(const Region& region) {
  if (region.size == 0) return 0;
  const bool on_card = region.memory ? region.memory->gpu() != kHost : region.kind == Region::kManaged;
  return on_card ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
}

void read_attribute(const Region& region, CUdeviceptr address, int attribute, void* value) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put<CUcontext>(value, region.context != nullptr ? region.context->handle() : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put<unsigned>(value, memory_type_of(region));
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put<CUdeviceptr>(value, region.size != 0 ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put<CUdeviceptr>(value, address < kFirstDeviceAddress ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return put<unsigned long long>(value, region.id);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put<int>(value, ordinal_of(region));
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return put<unsigned>(value, region.sync_memops);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put<unsigned>(value, region.kind == Region::kManaged);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return put<unsigned>(value, region.kind == Region::kPlain);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return put<unsigned>(value, region.size != 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put<CUdeviceptr>(value, region.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put<size_t>(value, region.size);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return put<int>(value, region.kind == Region::kMapped ? properties_of(region).requestedHandleTypes : 0);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return put<CUmemoryPool>(value, region.kind == Region::kPooled ? pool_of(region).handle() : nullptr);
    default:
      throw Failure{CUDA_ERROR_NOT_SUPPORTED};
  }
}

}  // namespace

SIM_CALL(cuPointerGetAttribute, 4000, void* value, int attribute, CUdeviceptr address) {
  const Region& region = live_region_at(address);
  require(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || !region.memory);
  read_attribute(region, address, attribute, value);
}

// Unlike the call above, this one answers with empty values for an address that the driver does not know.
SIM_CALL(cuPointerGetAttributes, 7000, unsigned count, int* attributes, void** values, CUdeviceptr address) {
  require(count > 0 && attributes != nullptr && values != nullptr);
  const Region nothing{.kind = Region::kInternal, .id = 0};
  const Region* region = region_at(address);
  for (unsigned i = 0; i < count; ++i) {
    read_attribute(region != nullptr && !region->released ? *region : nothing, address, attributes[i], values[i]);
  }
}

SIM_CALL(cuPointerSetAttribute, 6000, const void* value, int attribute, CUdeviceptr address) {
  Region& region = live_region_at(address);
  require(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
  require(region.kind != Region::kMapped, CUDA_ERROR_NOT_SUPPORTED);
  region.sync_memops = at(static_cast<const unsigned*>(value)) != 0;
}

SIM_CALL(cuMemGetAddressRange_v2, 3020, CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  current_context();
  const Region* region = region_at(address);
  if (region == nullptr || region->released) throw Failure{CUDA_ERROR_NOT_FOUND};
  set_if_wanted(base, region->base);
  set_if_wanted(size, region->size);
}

}  // namespace tranche::sim
