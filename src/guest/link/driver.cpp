#include "guest/link/driver.h"

#include <dlfcn.h>

#include "guest/link/musl.h"
#include "guest/link/old_glibc.h"

namespace tranche::guest {

constinit Cuda cuda;
constinit Nvml nvml;

namespace {

constinit std::atomic<void*> cuda_library{nullptr};
constinit std::atomic<void*> nvml_library{nullptr};

// Takes no lock: a constructor can call a hook while its thread holds the loader's. Threads that race here store the
// same addresses. The handle is never closed, which keeps the addresses valid past the program's dlclose.
template <typename Table>
bool load(Table& table, std::atomic<void*>& library, const char* name, Load how) {
  if (library.load(std::memory_order_acquire) != nullptr) return true;
  if (musl::is_the_libc()) return false;
  void* handle = dlopen(name, RTLD_LAZY | (how == Load::kIfPresent ? RTLD_NOLOAD : 0));
  if (handle != nullptr) {
    table.load(handle, libc_dlsym());
    library.store(handle, std::memory_order_release);
  }
  dlerror();  // symbols that this driver lacks are not the program's errors
  return handle != nullptr;
}

}  // namespace

bool load_cuda(Load how) { return load(cuda, cuda_library, kCudaLibrary, how); }
bool load_nvml(Load how) { return load(nvml, nvml_library, kNvmlLibrary, how); }

// In glibc a handle is the object's link map.
bool is_driver_object(const void* link_map) {
  return link_map != nullptr && (link_map == cuda_library.load() || link_map == nvml_library.load());
}

Lookup libc_dlsym() {
  static constinit std::atomic<Lookup> cached{nullptr};
  Lookup found = cached.load(std::memory_order_relaxed);
  if (found == nullptr) {
    found = musl::is_the_libc() ? musl::find_dlsym()
                                : reinterpret_cast<Lookup>(dlvsym(RTLD_NEXT, "dlsym", TRANCHE_FIRST_GLIBC));
    cached.store(found, std::memory_order_relaxed);
  }
  return found;
}

}  // namespace tranche::guest
