// The unified address space: which memory is at which address, and who may touch it.
//
// Device addresses lie above all that the kernel gives a process. They need no host mapping, never clash with a host
// pointer, and fault when the host follows them, as real ones do.
#pragma once

#include <array>
#include <map>

#include "sim/cuda/memory.h"

namespace tranche::sim {

struct Context;

inline constexpr CUdeviceptr kFirstDeviceAddress = 1ULL << 48U;

// CU_MEM_ACCESS_FLAGS_* for each card.
using AccessFlags = std::array<unsigned char, kMaxGpus>;

struct Region {
  enum Kind { kPlain, kManaged, kPooled, kGraph, kMapped, kOpened, kInternal, kPinned, kRegistered };

  Kind kind;
  CUdeviceptr base;
  size_t size;
  Context* context = nullptr;      // that it ends with
  std::shared_ptr<Memory> memory;  // null where the address is the host's own
  size_t offset = 0;               // into `memory`
  std::shared_ptr<void> owner;     // gives back whatever else the region holds; its type depends on the kind
  AccessFlags access{};            // of mapped memory
  // The program has no claim to it, but work that was queued earlier may still use it.
  bool released = false;
  bool sync_memops = false;
  std::uint64_t id = next_id();
};

// A range of device addresses, held until destruction.
struct AddressRange {
  explicit AddressRange(size_t wanted_size, size_t alignment = kPageBytes, CUdeviceptr wanted = 0);
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;
  ~AddressRange();

  const size_t size;
  const CUdeviceptr base;
};

using Regions = std::map<CUdeviceptr, Region>;
inline Regions& regions() { return immortal<Regions>(); }

CUdeviceptr add_region(Region region);
void remove_region(CUdeviceptr base);
// The region that holds an address, released or not.
Region* region_at(CUdeviceptr address);
// The same, but it must be one that the program holds.
Region& live_region_at(CUdeviceptr address);
bool overlaps_a_region(CUdeviceptr address, size_t size);
// Ordinary host memory, of which the driver knows nothing.
bool is_pageable(CUdeviceptr address);
void apply_access(AccessFlags& access, const CUmemAccessDesc* changes, size_t count);

// A copy engine reaches every card, but a kernel reaches another one only through peer access.
enum class Use { kCopyFrom, kCopyTo, kKernelWrite };

// Checks a range as work is queued. Only a graph may name memory that a graph has yet to allocate.
void require_usable(Context& context, CUdeviceptr address, size_t size, Use use, bool in_graph);
// The bytes of a range as work runs. Throws CUDA_ERROR_ILLEGAL_ADDRESS.
std::vector<std::span<std::byte>> bytes_at(Context& context, CUdeviceptr address, size_t size, Use use);

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace tranche::sim
