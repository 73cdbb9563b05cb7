// Somebody else's LD_PRELOAD: it wraps one call of libc's and one of the driver's.
#include <dlfcn.h>

#include <cstddef>
#include <cstdio>

extern "C" {

int getppid() { return reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "getppid"))() > 0 ? 4242 : -1; }

int cuMemAlloc_v2(unsigned long long* address, std::size_t bytes) {
  std::puts("traced=1");
  return reinterpret_cast<decltype(&cuMemAlloc_v2)>(dlsym(RTLD_NEXT, "cuMemAlloc_v2"))(address, bytes);
}
}
