// Error checking for the CUDA programs here, and the same report that report.py prints for the Python ones.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(call) Require((call), #call)

inline void Require(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorName(status));
  // Under MPS, leaving with work in flight can harm other clients.
  cudaDeviceSynchronize();
  std::exit(1);
}

inline int SmCount() {
  int count = 0;
  CHECK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

__device__ inline void Dawdle(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {
  }
}

struct Attempt {
  size_t held_bytes = 0;
  std::string error_json = "null";
};

inline Attempt HoldUntilRefused(size_t size, size_t count) {
  Attempt attempt;
  std::vector<void*> blocks;
  while (blocks.size() < count) {
    void* block = nullptr;
    if (const cudaError_t status = cudaMalloc(&block, size); status != cudaSuccess) {
      attempt.error_json = '"' + std::string(cudaGetErrorName(status)) + '"';
      break;
    }
    CHECK(cudaMemset(block, 1, size));
    blocks.push_back(block);
    attempt.held_bytes += size;
  }
  CHECK(cudaDeviceSynchronize());
  for (void* block : blocks) CHECK(cudaFree(block));
  return attempt;
}

inline void PrintRunIntoCap(size_t cap_bytes) {
  constexpr size_t kPieceBytes = size_t{64} << 20;
  constexpr size_t kSmallBytes = size_t{256} << 20;
  std::printf(R"(, "oversized_error": %s)", HoldUntilRefused(cap_bytes * 3 / 2, 1).error_json.c_str());
  std::printf(R"(, "error_after_oversized": %s)", HoldUntilRefused(kSmallBytes, 1).error_json.c_str());
  const Attempt filling = HoldUntilRefused(kPieceBytes, 2 * cap_bytes / kPieceBytes);
  std::printf(R"(, "held_bytes": %zu, "filling_error": %s)", filling.held_bytes, filling.error_json.c_str());
  std::printf(R"(, "error_after_filling": %s)", HoldUntilRefused(kPieceBytes, 1).error_json.c_str());
}

// Returns the program's exit status.
inline int Report(const std::vector<uint32_t>& results, const std::vector<uint32_t>& expected, int argc, char** argv) {
  if (results != expected) {
    std::fprintf(stderr, "the GPU's results differ from the host's\n");
    return 1;
  }
  unsigned long long digest = 0;
  for (const uint32_t result : results) digest = digest * 1000003 + result;
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
  std::printf(R"({"digest": "%llx", "total_bytes": %zu)", digest, total_bytes);
  if (argc > 1) PrintRunIntoCap(std::stoull(argv[1]));
  std::printf("}\n");
  return 0;
}
