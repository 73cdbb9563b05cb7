// An ordinary CUDA program that knows nothing of partitions. It takes memory in pieces of 256 MiB, up to the number of
// MiB on its command line, and then runs kernels until it gets SIGTERM. It opens the driver at run time only so that
// building it needs no CUDA toolkit.
#include <dlfcn.h>

#include <cctype>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "abi/api.h"

using namespace tranche::abi;

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kPieceMiB = 256;

constexpr const char* kSpin = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .entry spin(.param .u64 ns) {
  .reg .u64 deadline, now;
  .reg .pred early;
  ld.param.u64 deadline, [ns];
  mov.u64 now, %globaltimer;
  add.u64 deadline, deadline, now;
wait:
  mov.u64 now, %globaltimer;
  setp.lt.u64 early, now, deadline;
  @early bra wait;
  ret;
})";

Cuda cuda;
volatile std::sig_atomic_t stopping = 0;

void check(CUresult result, const char* step) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "an unknown error";
  cuda.cuGetErrorName(result, &name);
  std::printf("%s: %s\n", step, name);
  std::exit(1);
}

void take_memory(size_t wanted_mib) {
  for (size_t held_mib = 0; held_mib < wanted_mib; held_mib += kPieceMiB) {
    char step[96];
    std::snprintf(step, sizeof step, "got %zu of the %zu MiB that it wants, and then", held_mib, wanted_mib);
    CUdeviceptr address = 0;
    check(cuda.cuMemAlloc_v2(&address, kPieceMiB * kMiB), step);
  }
}

}  // namespace

int main(int count, char** arguments) {
  void* driver = dlopen(kCudaLibrary, RTLD_NOW);
  const bool has_size = count == 2 && std::isdigit(static_cast<unsigned char>(arguments[1][0])) != 0;
  if (!has_size || driver == nullptr) {
    std::fprintf(stderr, "%s\n", !has_size ? "usage: tranche-demo MIB" : dlerror());
    return 2;
  }
  cuda.load(driver, dlsym);
  std::signal(SIGTERM, [](int) { stopping = 1; });

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction spin = nullptr;
  check(cuda.cuInit(0), "cuInit");
  check(cuda.cuDevicePrimaryCtxRetain(&context, 0), "making a context");
  check(cuda.cuCtxSetCurrent(context), "making it current");
  check(cuda.cuModuleLoadData(&module, kSpin), "loading the kernel");
  check(cuda.cuModuleGetFunction(&spin, module, "spin"), "finding the kernel");
  take_memory(std::strtoul(arguments[1], nullptr, 10));

  size_t free = 0;
  size_t total = 0;
  check(cuda.cuMemGetInfo_v2(&free, &total), "cuMemGetInfo");
  std::printf("sees a card of %zu MiB with %zu MiB free, and is working\n", total / kMiB, free / kMiB);
  std::fflush(stdout);

  unsigned long long ns = 1'000'000;
  void* parameters[] = {&ns};
  while (stopping == 0) {
    check(cuda.cuLaunchKernel(spin, 256, 1, 1, 256, 1, 1, 0, nullptr, parameters, nullptr), "launching");
    check(cuda.cuCtxSynchronize(), "waiting");
  }
  return 0;
}
