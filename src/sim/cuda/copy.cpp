// Checking and running a copy of any shape.
#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "sim/cuda/address_space.h"
#include "sim/cuda/array.h"
#include "sim/cuda/work.h"

namespace tranche::sim {
namespace {

using Pieces = std::vector<std::span<std::byte>>;

// One end of a CUDA_MEMCPY3D.
struct End {
  size_t x, y, z;
  int type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  size_t pitch, rows;
};

Copy::Side side_from(End end, const CUDA_MEMCPY3D& params) {
  require(end.type >= CU_MEMORYTYPE_HOST && end.type <= CU_MEMORYTYPE_UNIFIED);
  CUdeviceptr base = end.type == CU_MEMORYTYPE_HOST ? address_of(end.host) : end.device;
  if (end.type == CU_MEMORYTYPE_ARRAY) {
    const Array& array = Array::from(end.array);
    require(end.x + params.WidthInBytes <= array.row_bytes && end.y + params.Height <= array.rows &&
            end.z + params.Depth <= array.slices);
    base = array.address;
    end.pitch = array.row_bytes;
    end.rows = array.rows;
  }
  require(params.Height <= 1 || end.pitch >= params.WidthInBytes);
  require(params.Depth <= 1 || end.rows >= params.Height);
  return {base + (end.z * end.rows + end.y) * end.pitch + end.x, end.pitch, end.pitch * end.rows};
}

Pieces pieces_at(Context& context, CUdeviceptr address, size_t size, Use use) {
  return is_pageable(address) ? Pieces{{reinterpret_cast<std::byte*>(address), size}}
                              : bytes_at(context, address, size, use);
}

void move_row(Context& context, CUdeviceptr to, CUdeviceptr from, size_t size) {
  Pieces targets = pieces_at(context, to, size, Use::kCopyTo);
  auto target = targets.begin();
  for (std::span<std::byte> source : pieces_at(context, from, size, Use::kCopyFrom)) {
    while (!source.empty()) {
      if (target->empty()) ++target;
      const size_t count = std::min(source.size(), target->size());
      if (is_pageable(to) || is_pageable(from)) {
        copy_unchecked_memory(target->data(), source.data(), count);
      } else {
        std::memmove(target->data(), source.data(), count);
      }
      source = source.subspan(count);
      *target = target->subspan(count);
    }
  }
}

}  // namespace

void copy_unchecked_memory(std::byte* to, const std::byte* from, size_t size) {
  // The kernel does the copy, and reports a bad address where memcpy would crash.
  for (size_t done = 0; done < size;) {
    const iovec target{to + done, size - done}, source{const_cast<std::byte*>(from + done), size - done};
    const ssize_t count = process_vm_readv(gettid(), &target, 1, &source, 1, 0);
    if (count < 0 && (errno == ENOSYS || errno == EPERM)) return static_cast<void>(std::memmove(to, from, size));
    require(count > 0);
    done += count;
  }
}

Copy copy_from(const CUDA_MEMCPY3D& p) {
  return {side_from({p.dstXInBytes, p.dstY, p.dstZ, p.dstMemoryType, p.dstHost, p.dstDevice, p.dstArray, p.dstPitch,
                     p.dstHeight},
                    p),
          side_from({p.srcXInBytes, p.srcY, p.srcZ, p.srcMemoryType, p.srcHost, p.srcDevice, p.srcArray, p.srcPitch,
                     p.srcHeight},
                    p),
          p.WidthInBytes, p.Height, p.Depth};
}

void check(const Copy& copy, Context& context, bool in_graph) {
  if (copy.width == 0 || copy.height == 0 || copy.depth == 0) return;
  for (const auto& [side, use] : {std::pair{copy.to, Use::kCopyTo}, {copy.from, Use::kCopyFrom}}) {
    require(side.address != 0);
    const size_t extent = product(copy.depth - 1, side.slice_pitch) + product(copy.height - 1, side.pitch) + copy.width;
    if (!is_pageable(side.address)) require_usable(context, side.address, extent, use, in_graph);
  }
}

OpPtr schedule(const Copy& copy, Context& context, const Ops& after) {
  const auto run = [copy, &context] {
    for (size_t z = 0; z < copy.depth; ++z) {
      for (size_t y = 0; y < copy.height; ++y) {
        const auto row = [&](const Copy::Side& side) { return side.address + z * side.slice_pitch + y * side.pitch; };
        move_row(context, row(copy.to), row(copy.from), copy.width);
      }
    }
  };
  const size_t bytes = copy.width * copy.height * copy.depth;
  return enqueue_on(context, {.duration = time_to_move(2 * bytes), .uses_dram = true, .effect = run}, after);
}

}  // namespace tranche::sim
