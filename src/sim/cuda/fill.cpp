// cuMemset in all its forms.
#include <cstring>

#include "sim/cuda/default_stream.h"
#include "sim/cuda/entry.h"

namespace tranche::sim {
namespace {

void fill_piece(std::span<std::byte> piece, unsigned value, size_t element) {
  std::memcpy(piece.data(), &value, element);
  for (size_t done = element; done < piece.size(); done *= 2) {
    std::memcpy(&piece[done], piece.data(), std::min(done, piece.size() - done));
  }
}

void fill_async(const CUDA_MEMSET_NODE_PARAMS& params, CUstream handle) {
  Stream& stream = stream_from(handle);
  check(Fill{params}, *stream.context, stream.capture != nullptr);
  submit(stream, Fill{params});
}

void fill_now(const CUDA_MEMSET_NODE_PARAMS& params) {
  Stream& stream = default_stream();
  fill_async(params, nullptr);
  if (needs_waiting(*stream.context, params.dst)) await_tail(stream);
}

}  // namespace

void check(const Fill& fill, Context& context, bool in_graph) {
  const CUDA_MEMSET_NODE_PARAMS& p = fill.params;
  require(p.elementSize == 1 || p.elementSize == 2 || p.elementSize == 4);
  if (p.width == 0 || p.height == 0) return;
  const size_t row = product(p.width, p.elementSize);
  require(p.dst % p.elementSize == 0 && (p.height == 1 || (p.pitch >= row && p.pitch % p.elementSize == 0)));
  require_usable(context, p.dst, product(p.height - 1, p.pitch) + row, Use::kCopyTo, in_graph);
}

OpPtr schedule(const Fill& fill, Context& context, const Ops& after) {
  const size_t row = fill.params.width * fill.params.elementSize;
  const auto run = [p = fill.params, row, &context] {
    for (size_t y = 0; y < p.height; ++y) {
      for (const auto piece : bytes_at(context, p.dst + y * p.pitch, row, Use::kCopyTo))
        fill_piece(piece, p.value, p.elementSize);
    }
  };
  return enqueue_on(context, {.duration = time_to_move(row * fill.params.height), .uses_dram = true, .effect = run},
                    after);
}

SIM_CALL_PT(cuMemsetD8_v2, ptds, 3020, CUdeviceptr to, unsigned char value, size_t count) {
  fill_now({to, 0, value, sizeof value, count, 1});
}

SIM_CALL_PT(cuMemsetD8Async, ptsz, 3020, CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  fill_async({to, 0, value, sizeof value, count, 1}, stream);
}

SIM_CALL_PT(cuMemsetD16_v2, ptds, 3020, CUdeviceptr to, unsigned short value, size_t count) {
  fill_now({to, 0, value, sizeof value, count, 1});
}

SIM_CALL_PT(cuMemsetD16Async, ptsz, 3020, CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  fill_async({to, 0, value, sizeof value, count, 1}, stream);
}

SIM_CALL_PT(cuMemsetD32_v2, ptds, 3020, CUdeviceptr to, unsigned value, size_t count) {
  fill_now({to, 0, value, sizeof value, count, 1});
}

SIM_CALL_PT(cuMemsetD32Async, ptsz, 3020, CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  fill_async({to, 0, value, sizeof value, count, 1}, stream);
}

SIM_CALL_PT(cuMemsetD2D8_v2, ptds, 3020, CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
            size_t height) {
  fill_now({to, pitch, value, sizeof value, width, height});
}

SIM_CALL_PT(cuMemsetD2D8Async, ptsz, 3020, CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
            size_t height, CUstream stream) {
  fill_async({to, pitch, value, sizeof value, width, height}, stream);
}

SIM_CALL_PT(cuMemsetD2D16_v2, ptds, 3020, CUdeviceptr to, size_t pitch, unsigned short value, size_t width,
            size_t height) {
  fill_now({to, pitch, value, sizeof value, width, height});
}

SIM_CALL_PT(cuMemsetD2D16Async, ptsz, 3020, CUdeviceptr to, size_t pitch, unsigned short value, size_t width,
            size_t height, CUstream stream) {
  fill_async({to, pitch, value, sizeof value, width, height}, stream);
}

SIM_CALL_PT(cuMemsetD2D32_v2, ptds, 3020, CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height) {
  fill_now({to, pitch, value, sizeof value, width, height});
}

SIM_CALL_PT(cuMemsetD2D32Async, ptsz, 3020, CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height,
            CUstream stream) {
  fill_async({to, pitch, value, sizeof value, width, height}, stream);
}

}  // namespace tranche::sim
