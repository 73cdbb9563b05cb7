// Prints, as JSON, the SMs that its kernels ran on for each way of launching them, and those that it could hold
// while every other copy held all that it could.
//
// Usage: sm_ids DIRECTORY COPIES. That many copies meet in the directory between their steps, so that all of
// their partitions exist throughout.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <thread>

#include "report.cuh"

namespace {

constexpr int kMaxSms = 1024;
constexpr int kBlocks = 4096;
constexpr int kThreads = 1024;

enum Route { kDefaultStream, kOwnStream, kGraph, kUpdatedGraph, kUpdatedNode, kHeld, kRoutes };
constexpr const char* kRouteNames[kRoutes] = {"default stream", "own stream",   "graph",
                                              "updated graph",  "updated node", "held"};

// Many more blocks than a card holds, each slow enough that they spread to every SM that they may use.
__global__ void MarkSm(int* used) {
  unsigned sm = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  if (threadIdx.x == 0 && sm < kMaxSms) used[sm] = 1;
  Dawdle(100000);
}

// Takes an SM to itself until it is released, or for about ten seconds.
__global__ void HoldSm(volatile int* held, const volatile int* release) {
  unsigned sm = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  if (sm < kMaxSms) held[sm] = 1;
  __threadfence_system();
  for (int turn = 0; turn < 10000 && *release == 0; ++turn) Dawdle(2000000);
}

void Meet(const std::filesystem::path& place, int copies) {
  std::filesystem::create_directories(place);
  std::ofstream(place / std::to_string(getpid())).put('\n');
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (std::distance(std::filesystem::directory_iterator(place), {}) < copies) {
    if (std::chrono::steady_clock::now() > deadline) {
      std::fprintf(stderr, "the other copies never came to %s\n", place.c_str());
      std::exit(1);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

cudaGraph_t Capture(cudaStream_t stream, int* used) {
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  MarkSm<<<kBlocks, kThreads, 0, stream>>>(used);
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

// Each route marks its own row, so an update that was dropped leaves a row empty.
void LaunchEveryWay(int* rows) {
  const auto row = [rows](Route route) { return rows + route * kMaxSms; };
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  MarkSm<<<kBlocks, kThreads>>>(row(kDefaultStream));
  MarkSm<<<kBlocks, kThreads, 0, stream>>>(row(kOwnStream));
  CHECK(cudaGetLastError());

  const cudaGraph_t graph = Capture(stream, row(kGraph));
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphLaunch(executable, stream));

  cudaGraphExecUpdateResultInfo outcome{};
  CHECK(cudaGraphExecUpdate(executable, Capture(stream, row(kUpdatedGraph)), &outcome));
  CHECK(cudaGraphLaunch(executable, stream));

  cudaGraphNode_t node = nullptr;
  size_t nodes = 1;
  CHECK(cudaGraphGetNodes(graph, &node, &nodes));
  int* last_row = row(kUpdatedNode);
  void* arguments[] = {&last_row};
  const cudaKernelNodeParams parameters{reinterpret_cast<void*>(MarkSm), kBlocks, kThreads, 0, arguments, nullptr};
  CHECK(cudaGraphExecKernelNodeSetParams(executable, node, &parameters));
  CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaDeviceSynchronize());
}

void HoldAllSms(const std::filesystem::path& directory, int copies, int* row) {
  int shared_bytes = 0;
  CHECK(cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  CHECK(cudaFuncSetAttribute(HoldSm, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  int* flags = nullptr;
  CHECK(cudaMallocHost(&flags, (kMaxSms + 1) * sizeof(int)));
  std::fill_n(flags, kMaxSms + 1, 0);
  volatile int* release = flags + kMaxSms;

  Meet(directory / "ready", copies);
  HoldSm<<<SmCount(), 1, shared_bytes>>>(flags, release);
  CHECK(cudaGetLastError());
  Meet(directory / "launched", copies);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::copy_n(flags, kMaxSms, row);
  Meet(directory / "counted", copies);
  *release = 1;
  CHECK(cudaDeviceSynchronize());
}

void Print(const std::vector<int>& used) {
  std::printf("{");
  for (int route = 0; route < kRoutes; ++route) {
    std::string sms;
    for (int sm = 0; sm < kMaxSms; ++sm) {
      if (used[route * kMaxSms + sm] != 0) sms += (sms.empty() ? "" : ", ") + std::to_string(sm);
    }
    std::printf(R"(%s"%s": [%s])", route == 0 ? "" : ", ", kRouteNames[route], sms.c_str());
  }
  std::printf("}\n");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: sm_ids DIRECTORY COPIES\n");
    return 2;
  }
  const std::filesystem::path directory = argv[1];
  const int copies = std::stoi(argv[2]);
  std::vector<int> used(kRoutes * kMaxSms);
  const size_t bytes = used.size() * sizeof(int);
  int* rows = nullptr;
  CHECK(cudaMalloc(&rows, bytes));
  CHECK(cudaMemset(rows, 0, bytes));
  CHECK(cudaDeviceSynchronize());

  Meet(directory / "before", copies);
  LaunchEveryWay(rows);
  CHECK(cudaMemcpy(used.data(), rows, bytes, cudaMemcpyDeviceToHost));
  HoldAllSms(directory, copies, &used[kHeld * kMaxSms]);
  Print(used);
  return 0;
}
