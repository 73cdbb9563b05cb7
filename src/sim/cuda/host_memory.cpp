#include "sim/cuda/host_memory.h"

#include <sys/mman.h>

#include "sim/cuda/capture.h"
#include "sim/cuda/entry.h"
#include "sim/cuda/faults.h"

namespace tranche::sim {
namespace {

constexpr size_t kMigrationOverheadBytes = 64 * kMiB;

struct HostPages {
  explicit HostPages(size_t bytes)
      : size(bytes),
        start(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    require(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  }
  ~HostPages() { munmap(start, size); }

  size_t size;
  void* start;
  std::map<size_t, Charge> on_cards;  // by page, for managed memory
};

struct MigrationOverheads : std::map<int, Charge> {};

CUdeviceptr allocate_pages(Region::Kind kind, size_t bytes) {
  Context& context = current_context().root();
  forbid_during_capture();
  require(bytes > 0);
  const auto pages = std::make_shared<HostPages>(bytes);
  return add_region(
      {.kind = kind, .base = address_of(pages->start), .size = bytes, .context = &context, .owner = pages});
}

void allocate_pinned(void** pointer, size_t bytes) {
  require(pointer != nullptr);
  *pointer = reinterpret_cast<void*>(allocate_pages(Region::kPinned, bytes));
}

void release_pinned(void* pointer, Region::Kind kind, CUresult otherwise) {
  const auto find = [&]() -> Region& {
    Region* region = region_at(address_of(pointer));
    if (region == nullptr || region->kind != kind || region->base != address_of(pointer)) throw Failure{otherwise};
    return *region;
  };
  forbid_during_capture();
  find().context->synchronize();
  remove_region(find().base);
}

Region& managed_range(CUdeviceptr address, size_t size) {
  Region& region = live_region_at(address);
  require(region.kind == Region::kManaged && size <= region.base + region.size - address);
  return region;
}

void prefetch(CUdeviceptr address, size_t size, int gpu, CUstream handle) {
  Stream& stream = stream_from(handle);
  forbid_capture_of(stream);
  const auto move = [address, size, gpu, id = managed_range(address, size).id] {
    Region* region = region_at(address);
    if (region != nullptr && region->id == id) migrate(*region, address - region->base, size, gpu);
  };
  stream.tail = enqueue({.effect = move}, stream.dependencies());
}

}  // namespace

void migrate(Region& region, size_t offset, size_t size, int gpu) {
  Charge& overhead = immortal<MigrationOverheads>().try_emplace(gpu, gpu, Charge::kOnCardOnly).first->second;
  overhead.try_resize(kMigrationOverheadBytes);
  auto& on_cards = static_cast<HostPages*>(region.owner.get())->on_cards;
  for (size_t page = offset / kPageBytes; page * kPageBytes < offset + size; ++page) {
    on_cards.erase(page);
    // A page for which the card has no room stays on the host, as if it had been evicted again.
    on_cards.try_emplace(page, gpu, Charge::kOnCardOnly).first->second.try_resize(kPageBytes);
  }
}

SIM_CALL(cuMemAllocHost_v2, 3020, void** pointer, size_t bytes) { allocate_pinned(pointer, bytes); }
SIM_CALL(cuMemHostAlloc, 2020, void** pointer, size_t bytes, unsigned) { allocate_pinned(pointer, bytes); }

SIM_CALL(cuMemFreeHost, 2000, void* pointer) {
  if (pointer != nullptr) release_pinned(pointer, Region::kPinned, CUDA_ERROR_INVALID_VALUE);
}

SIM_CALL(cuMemHostRegister_v2, 6050, void* pointer, size_t bytes, unsigned) {
  Context& context = current_context().root();
  const CUdeviceptr address = address_of(pointer);
  const CUdeviceptr page = address - address % getpagesize();
  require(bytes > 0 && bytes < kFirstDeviceAddress);
  // This does nothing, but fails where the range is not mapped.
  require(msync(reinterpret_cast<void*>(page), address - page + bytes, MS_ASYNC) == 0);
  require(!overlaps_a_region(address, bytes), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  add_region({Region::kRegistered, address, bytes, &context});
}

SIM_CALL(cuMemHostUnregister, 4000, void* pointer) {
  release_pinned(pointer, Region::kRegistered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

SIM_CALL(cuMemHostGetDevicePointer_v2, 3020, CUdeviceptr* address, void* pointer, unsigned flags) {
  require(flags == 0 && !live_region_at(address_of(pointer)).memory);
  at(address) = address_of(pointer);
}

SIM_CALL(cuMemAllocManaged, 6000, CUdeviceptr* address, size_t bytes, unsigned flags) {
  suffer_allocation_faults();
  require(address != nullptr && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
  *address = allocate_pages(Region::kManaged, bytes);
}

SIM_CALL_PT(cuMemPrefetchAsync, ptsz, 8000, CUdeviceptr address, size_t size, CUdevice device, CUstream stream) {
  constexpr CUdevice kCpu = -1;
  prefetch(address, size, device == kCpu ? kHost : gpu_of(device), stream);
}

SIM_CALL_PT(cuMemPrefetchAsync_v2, ptsz, 12020, CUdeviceptr address, size_t size, CUmemLocation to, unsigned flags,
            CUstream stream) {
  require(flags == 0);
  prefetch(address, size, gpu_of(to), stream);
}

// With concurrent managed access, attaching is only a hint that takes its turn in the stream.
SIM_CALL_PT(cuStreamAttachMemAsync, ptsz, 6000, CUstream stream, CUdeviceptr address, size_t size, unsigned) {
  managed_range(address, size);
  submit(stream_from(stream), Empty{});
}

}  // namespace tranche::sim
