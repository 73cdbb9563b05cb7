#include "sim/cuda/address_space.h"

#include <algorithm>

#include "sim/cuda/context.h"
#include "sim/cuda/host_memory.h"
#include "sim/cuda/pool.h"
#include "sim/cuda/range_allocator.h"

namespace tranche::sim {
namespace {

struct DeviceAddresses : RangeAllocator {
  DeviceAddresses() : RangeAllocator(kFirstDeviceAddress, kFirstDeviceAddress) {}
};

CUdeviceptr take_addresses(size_t size, size_t alignment, CUdeviceptr wanted) {
  const auto base = immortal<DeviceAddresses>().take(size, alignment, wanted);
  if (!base) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  return *base;
}

bool permits(const Region& region, Context& context, Use use) {
  if (region.kind == Region::kMapped) {
    const int needed = use == Use::kCopyFrom ? int{CU_MEM_ACCESS_FLAGS_PROT_READ} : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    if (use == Use::kKernelWrite) return region.access[context.gpu] >= needed;
    return *std::max_element(region.access.begin(), region.access.end()) >= needed;
  }
  if (use != Use::kKernelWrite || !region.memory || region.memory->gpu() == context.gpu) return true;
  if (region.kind == Region::kPooled) return pool_of(region).access[context.gpu] == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return region.kind == Region::kOpened ||
         (region.context != nullptr && context.root().peers.contains(region.context->id));
}

// Only mappings join up into one range; any other allocation ends where it ends.
template <typename Visit>
bool walk(Context& context, CUdeviceptr address, size_t size, Use use, Visit visit) {
  while (size > 0) {
    Region* region = region_at(address);
    if (region == nullptr || !permits(*region, context, use)) return false;
    const size_t offset = address - region->base;
    const size_t count = std::min(size, region->size - offset);
    if ((count < size && region->kind != Region::kMapped) || !visit(*region, offset, count)) return false;
    address += count;
    size -= count;
  }
  return true;
}

}  // namespace

AddressRange::AddressRange(size_t wanted_size, size_t alignment, CUdeviceptr wanted)
    : size(round_up(wanted_size, std::min(alignment, kPageBytes))), base(take_addresses(size, alignment, wanted)) {}

AddressRange::~AddressRange() { immortal<DeviceAddresses>().give_back(base, size); }

CUdeviceptr add_region(Region region) {
  const CUdeviceptr base = region.base;
  regions().emplace(base, std::move(region));
  return base;
}

void remove_region(CUdeviceptr base) { regions().erase(base); }

Region* region_at(CUdeviceptr address) {
  auto found = regions().upper_bound(address);
  if (found == regions().begin()) return nullptr;
  Region& region = (--found)->second;
  return address - region.base < region.size ? &region : nullptr;
}

Region& live_region_at(CUdeviceptr address) {
  Region& region = at(region_at(address));
  require(!region.released);
  return region;
}

bool overlaps_a_region(CUdeviceptr address, size_t size) {
  const auto next = regions().lower_bound(address);
  return region_at(address) != nullptr || (next != regions().end() && next->first - address < size);
}

bool is_pageable(CUdeviceptr address) { return address < kFirstDeviceAddress && region_at(address) == nullptr; }

void apply_access(AccessFlags& access, const CUmemAccessDesc* changes, size_t count) {
  require(count > 0);
  for (const CUmemAccessDesc& change : std::span(&at(changes), count)) {
    require(change.flags == CU_MEM_ACCESS_FLAGS_PROT_NONE || change.flags == CU_MEM_ACCESS_FLAGS_PROT_READ ||
            change.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    const int gpu = gpu_of(change.location);
    require(gpu != kHost, CUDA_ERROR_NOT_SUPPORTED);
    access[gpu] = static_cast<unsigned char>(change.flags);
  }
}

void require_usable(Context& context, CUdeviceptr address, size_t size, Use use, bool in_graph) {
  require(walk(context, address, size, use, [&](const Region& region, size_t, size_t) {
    return !region.released || (in_graph && region.kind == Region::kGraph);
  }));
}

std::vector<std::span<std::byte>> bytes_at(Context& context, CUdeviceptr address, size_t size, Use use) {
  std::vector<std::span<std::byte>> pieces;
  const auto collect = [&](Region& region, size_t offset, size_t count) {
    if (region.kind == Region::kManaged) migrate(region, offset, count, context.gpu);
    pieces.push_back(region.memory ? region.memory->bytes(region.offset + offset, count)
                                   : std::span(reinterpret_cast<std::byte*>(region.base + offset), count));
    return true;
  };
  require(walk(context, address, size, use, collect), CUDA_ERROR_ILLEGAL_ADDRESS);
  return pieces;
}

}  // namespace tranche::sim
