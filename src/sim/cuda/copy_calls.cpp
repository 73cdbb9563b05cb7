// The many forms of cuMemcpy, and when each of them returns.
#include "sim/cuda/array.h"
#include "sim/cuda/default_stream.h"
#include "sim/cuda/entry.h"

namespace tranche::sim {
namespace {

constexpr size_t kLargestStaged = 64 * 1024UL;

// The program may reuse pageable memory as soon as the call returns, so it is either staged or waited for.
void copy_async(Copy copy, CUstream handle) {
  Stream& stream = stream_from(handle);
  check(copy, *stream.context, stream.capture != nullptr);
  if (stream.capture) return submit(stream, copy);
  const bool stage =
      is_pageable(copy.from.address) && copy.height == 1 && copy.depth == 1 && copy.width <= kLargestStaged;
  const bool wait = is_pageable(copy.to.address) || (is_pageable(copy.from.address) && !stage);
  if (stage) {
    copy.staged = std::make_shared<std::vector<std::byte>>(copy.width);
    copy_unchecked_memory(copy.staged->data(), reinterpret_cast<const std::byte*>(copy.from.address), copy.width);
    copy.from.address = address_of(copy.staged->data());
  }
  submit(stream, copy);
  if (wait && copy.width != 0) await_tail(stream);
}

void copy_now(const Copy& copy) {
  Stream& stream = default_stream();
  check(copy, *stream.context, false);
  submit(stream, copy);
  if (needs_waiting(*stream.context, copy.to.address) || needs_waiting(*stream.context, copy.from.address))
    await_tail(stream);
}

Copy linear(CUdeviceptr to, CUdeviceptr from, size_t size) { return {{to}, {from}, size}; }

CUdeviceptr on_device(CUdeviceptr address, size_t size) {
  require(size == 0 || !is_pageable(address));
  return address;
}

CUdeviceptr in_array(CUarray handle, size_t offset, size_t size) {
  const Array& array = Array::from(handle);
  require(size <= array.row_bytes && offset <= array.row_bytes - size);
  return array.address + offset;
}

Copy between_peers(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size) {
  Context::from(to_context).usable();
  Context::from(from_context).usable();
  return linear(on_device(to, size), on_device(from, size), size);
}

Copy solid(const void* params) { return copy_from(at(static_cast<const CUDA_MEMCPY3D*>(params))); }

Copy planar(const void* params) {
  const CUDA_MEMCPY2D& p = at(static_cast<const CUDA_MEMCPY2D*>(params));
  return copy_from(
      {p.srcXInBytes,  p.srcY,   0, 0, p.srcMemoryType, p.srcHost, p.srcDevice, p.srcArray, nullptr, p.srcPitch, 0,
       p.dstXInBytes,  p.dstY,   0, 0, p.dstMemoryType, p.dstHost, p.dstDevice, p.dstArray, nullptr, p.dstPitch, 0,
       p.WidthInBytes, p.Height, 1});
}

void copy_batch(const CUdeviceptr* to, const CUdeviceptr* from, const size_t* sizes, size_t count, CUstream stream) {
  require(to != nullptr && from != nullptr && sizes != nullptr && count > 0 && !stream_from(stream).is_legacy());
  forbid_capture_of(stream_from(stream));
  for (size_t i = 0; i < count; ++i) copy_async(linear(to[i], from[i], sizes[i]), stream);
}

}  // namespace

SIM_CALL_PT(cuMemcpy, ptds, 4000, CUdeviceptr to, CUdeviceptr from, size_t size) { copy_now(linear(to, from, size)); }

SIM_CALL_PT(cuMemcpyAsync, ptsz, 4000, CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  copy_async(linear(to, from, size), stream);
}

SIM_CALL_PT(cuMemcpyPeer, ptds, 4000, CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
            size_t size) {
  copy_now(between_peers(to, to_context, from, from_context, size));
}

SIM_CALL_PT(cuMemcpyPeerAsync, ptsz, 4000, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
            CUcontext from_context, size_t size, CUstream stream) {
  copy_async(between_peers(to, to_context, from, from_context, size), stream);
}

SIM_CALL_PT(cuMemcpyHtoD_v2, ptds, 3020, CUdeviceptr to, const void* from, size_t size) {
  copy_now(linear(on_device(to, size), address_of(from), size));
}

SIM_CALL_PT(cuMemcpyHtoDAsync_v2, ptsz, 3020, CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  copy_async(linear(on_device(to, size), address_of(from), size), stream);
}

SIM_CALL_PT(cuMemcpyDtoH_v2, ptds, 3020, void* to, CUdeviceptr from, size_t size) {
  copy_now(linear(address_of(to), on_device(from, size), size));
}

SIM_CALL_PT(cuMemcpyDtoHAsync_v2, ptsz, 3020, void* to, CUdeviceptr from, size_t size, CUstream stream) {
  copy_async(linear(address_of(to), on_device(from, size), size), stream);
}

SIM_CALL_PT(cuMemcpyDtoD_v2, ptds, 3020, CUdeviceptr to, CUdeviceptr from, size_t size) {
  copy_now(linear(on_device(to, size), on_device(from, size), size));
}

SIM_CALL_PT(cuMemcpyDtoDAsync_v2, ptsz, 3020, CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  copy_async(linear(on_device(to, size), on_device(from, size), size), stream);
}

SIM_CALL_PT(cuMemcpyHtoA_v2, ptds, 3020, CUarray to, size_t offset, const void* from, size_t size) {
  copy_now(linear(in_array(to, offset, size), address_of(from), size));
}

SIM_CALL_PT(cuMemcpyHtoAAsync_v2, ptsz, 3020, CUarray to, size_t offset, const void* from, size_t size,
            CUstream stream) {
  copy_async(linear(in_array(to, offset, size), address_of(from), size), stream);
}

SIM_CALL_PT(cuMemcpyAtoH_v2, ptds, 3020, void* to, CUarray from, size_t offset, size_t size) {
  copy_now(linear(address_of(to), in_array(from, offset, size), size));
}

SIM_CALL_PT(cuMemcpyAtoHAsync_v2, ptsz, 3020, void* to, CUarray from, size_t offset, size_t size, CUstream stream) {
  copy_async(linear(address_of(to), in_array(from, offset, size), size), stream);
}

SIM_CALL_PT(cuMemcpyDtoA_v2, ptds, 3020, CUarray to, size_t offset, CUdeviceptr from, size_t size) {
  copy_now(linear(in_array(to, offset, size), on_device(from, size), size));
}

SIM_CALL_PT(cuMemcpyAtoD_v2, ptds, 3020, CUdeviceptr to, CUarray from, size_t offset, size_t size) {
  copy_now(linear(on_device(to, size), in_array(from, offset, size), size));
}

SIM_CALL_PT(cuMemcpyAtoA_v2, ptds, 3020, CUarray to, size_t to_offset, CUarray from, size_t from_offset, size_t size) {
  copy_now(linear(in_array(to, to_offset, size), in_array(from, from_offset, size), size));
}

SIM_CALL_PT(cuMemcpy2D_v2, ptds, 3020, const void* params) { copy_now(planar(params)); }

SIM_CALL_PT(cuMemcpy2DAsync_v2, ptsz, 3020, const void* params, CUstream stream) { copy_async(planar(params), stream); }

SIM_CALL_PT(cuMemcpy2DUnaligned_v2, ptds, 3020, const void* params) { copy_now(planar(params)); }

SIM_CALL_PT(cuMemcpy3D_v2, ptds, 3020, const void* params) { copy_now(solid(params)); }

SIM_CALL_PT(cuMemcpy3DAsync_v2, ptsz, 3020, const void* params, CUstream stream) { copy_async(solid(params), stream); }

SIM_CALL_PT(cuMemcpy3DPeer, ptds, 4000, const void* params) { copy_now(solid(params)); }

SIM_CALL_PT(cuMemcpy3DPeerAsync, ptsz, 4000, const void* params, CUstream stream) { copy_async(solid(params), stream); }

SIM_CALL_PT(cuMemcpyBatchAsync, ptsz, 12080, CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, void*,
            size_t*, size_t, size_t* failed, CUstream stream) {
  set_if_wanted(failed, SIZE_MAX);
  copy_batch(to, from, sizes, count, stream);
}

SIM_CALL_PT(cuMemcpyBatchAsync_v2, ptsz, 13000, CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, void*,
            size_t*, size_t, CUstream stream) {
  copy_batch(to, from, sizes, count, stream);
}

}  // namespace tranche::sim
