// A cooperative launch with as many blocks as the whole card holds at once, which no fence has room for.

#include <cooperative_groups.h>

#include <numeric>
#include <utility>

#include "report.cuh"

namespace {

constexpr uint32_t kValues = 1 << 20;
constexpr int kThreads = 256;
constexpr int kRounds = 8;
static_assert(kRounds % 2 == 0, "the result must end in the buffer that it started in");

__host__ __device__ uint32_t Mix(const uint32_t* values, uint32_t index) {
  return values[index] * 31 + values[(index * 5 + kValues / 3) % kValues];
}

// Each round reads what distant blocks wrote in the last one.
__global__ void MixRounds(uint32_t* from, uint32_t* to) {
  const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  for (int round = 0; round < kRounds; ++round) {
    for (uint32_t index = grid.thread_rank(); index < kValues; index += grid.size()) to[index] = Mix(from, index);
    grid.sync();
    uint32_t* const written = to;
    to = from;
    from = written;
  }
}

}  // namespace

int main(int argc, char** argv) {
  constexpr size_t kBytes = kValues * sizeof(uint32_t);
  std::vector<uint32_t> expected(kValues);
  std::iota(expected.begin(), expected.end(), 0);
  uint32_t* values = nullptr;
  uint32_t* spare = nullptr;
  CHECK(cudaMalloc(&values, kBytes));
  CHECK(cudaMalloc(&spare, kBytes));
  CHECK(cudaMemcpy(values, expected.data(), kBytes, cudaMemcpyHostToDevice));

  int blocks_per_sm = 0;
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_sm, MixRounds, kThreads, 0));
  void* arguments[] = {&values, &spare};
  CHECK(cudaLaunchCooperativeKernel(MixRounds, blocks_per_sm * SmCount(), kThreads, arguments));
  std::vector<uint32_t> results(kValues);
  CHECK(cudaMemcpy(results.data(), values, kBytes, cudaMemcpyDeviceToHost));

  std::vector<uint32_t> next(kValues);
  for (int round = 0; round < kRounds; ++round) {
    for (uint32_t index = 0; index < kValues; ++index) next[index] = Mix(expected.data(), index);
    std::swap(expected, next);
  }
  return Report(results, expected, argc, argv);
}
