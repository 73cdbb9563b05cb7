// Steps that don't commute, ordered by nothing but the rule that the legacy stream and blocking streams wait for each
// other. Built with --default-stream per-thread, stream 0 and the synchronous copies are one more blocking stream.

#include <algorithm>
#include <numeric>

#include "report.cuh"

namespace {

constexpr int kBlocks = 64;
constexpr int kThreads = 256;
constexpr size_t kBytes = kBlocks * kThreads * sizeof(uint32_t);
constexpr size_t kClearedValues = 100;

__host__ __device__ uint32_t Advance(uint32_t value, uint32_t step) { return value * (2 * step + 3) + step; }

// The pause between the read and the write makes any overlap lose an update.
__global__ void AdvanceSlowly(uint32_t* values, uint32_t step) {
  volatile uint32_t* mine = values + blockIdx.x * blockDim.x + threadIdx.x;
  const uint32_t value = *mine;
  Dawdle(500000);
  *mine = Advance(value, step);
}

}  // namespace

int main(int argc, char** argv) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  const cudaStream_t legacy = cudaStreamLegacy;
#else
  const cudaStream_t legacy = nullptr;
#endif
  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  CHECK(cudaStreamCreate(&first));
  CHECK(cudaStreamCreate(&second));

  std::vector<uint32_t> expected(kBlocks * kThreads);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<uint32_t> results = expected;
  uint32_t* values = nullptr;
  CHECK(cudaMalloc(&values, kBytes));

  uint32_t step = 0;
  const auto advance_on = [&](cudaStream_t stream) {
    AdvanceSlowly<<<kBlocks, kThreads, 0, stream>>>(values, ++step);
    CHECK(cudaGetLastError());
    for (uint32_t& value : expected) value = Advance(value, step);
  };
  // Only the legacy stream orders one blocking stream after another, and in the per-thread build stream 0 is not it.
  const auto bridge_to_or_from_stream_zero = [&] {
    if (legacy != nullptr) advance_on(legacy);
  };

  for (int round = 0; round < 8; ++round) {
    CHECK(cudaMemcpy(values, results.data(), kBytes, cudaMemcpyHostToDevice));
    advance_on(nullptr);
    bridge_to_or_from_stream_zero();
    advance_on(first);
    advance_on(legacy);
    advance_on(second);
    bridge_to_or_from_stream_zero();
    CHECK(cudaMemset(values, 0, kClearedValues * sizeof(uint32_t)));
    std::fill_n(expected.begin(), kClearedValues, 0);
    bridge_to_or_from_stream_zero();
    advance_on(first);
    bridge_to_or_from_stream_zero();
    CHECK(cudaMemcpy(results.data(), values, kBytes, cudaMemcpyDeviceToHost));
    std::reverse(results.begin(), results.end());
    std::reverse(expected.begin(), expected.end());
  }
  CHECK(cudaDeviceSynchronize());
  return Report(results, expected, argc, argv);
}
