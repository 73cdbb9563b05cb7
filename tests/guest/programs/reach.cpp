// Reaches the driver by the route named on the command line, and prints what it finds as "name=value" lines.
#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "abi/cuda_types.h"

using namespace tranche::abi;

extern "C" {
CUresult cuInit(unsigned);
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice);
CUresult cuCtxSetCurrent(CUcontext);
CUresult cuMemAlloc_v2(CUdeviceptr*, std::size_t);
CUresult cuGetProcAddress(const char*, void**, int, cuuint64_t);
CUresult cuGetProcAddress_v2(const char*, void**, int, cuuint64_t, int*);
void* next_from_library(const char* name);
}

namespace {

const char* route = "";

bool by(const char* name) { return std::strcmp(route, name) == 0; }

void* find(const char* base, const char* symbol) {
  void* address = nullptr;
  if (by("dlsym")) return dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
  if (by("default")) return dlsym(RTLD_DEFAULT, symbol);
  if (by("next")) return dlsym(RTLD_NEXT, symbol);
  if (by("next-from-library")) return next_from_library(symbol);
  if (by("11.8")) cuGetProcAddress(base, &address, 11080, 0);
  if (by("12")) cuGetProcAddress_v2(base, &address, 12000, 0, nullptr);
  if (by("13")) {
    // The runtime finds the lookup function through itself.
    cuGetProcAddress_v2("cuGetProcAddress", &address, 13000, 0, nullptr);
    reinterpret_cast<decltype(&cuGetProcAddress_v2)>(address)(base, &address, 13000, 0, nullptr);
  }
  return address;
}

void print_symbol(const char* name, int version, cuuint64_t flags) {
  void* address = nullptr;
  cuGetProcAddress_v2(name, &address, version, flags, nullptr);
  Dl_info info{};
  dladdr(address, &info);
  std::printf("%s/%d/%d=%s\n", name, version, static_cast<int>(flags), info.dli_sname);
}

}  // namespace

int main(int count, char** arguments) {
  route = count > 1 ? arguments[1] : "link";
  if (by("symbols")) {
    for (int i = 2; i < count; ++i) {
      for (const int version : {11080, 12000, 13000}) {
        print_symbol(arguments[i], version, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
        print_symbol(arguments[i], version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
      }
    }
    return 0;
  }

  auto* init = by("link") ? cuInit : reinterpret_cast<decltype(&cuInit)>(find("cuInit", "cuInit"));
  auto* alloc =
      by("link") ? cuMemAlloc_v2 : reinterpret_cast<decltype(&cuMemAlloc_v2)>(find("cuMemAlloc", "cuMemAlloc_v2"));
  if (init == nullptr || alloc == nullptr) return 1;
  std::printf("dlerror=%d\n", dlerror() != nullptr);
  CUcontext context = nullptr;
  CUdeviceptr address = 0;
  std::printf("init=%d\n", init(0));
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  std::printf("small=%d\n", alloc(&address, 1 << 20));
  std::printf("large=%d\n", alloc(&address, std::size_t{5} << 30U));
  return 0;
}
