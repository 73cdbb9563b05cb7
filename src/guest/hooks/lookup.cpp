// The hook for dlsym, which is how the CUDA runtime and most frameworks reach the driver.
#include "guest/hooks/lookup.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>

#include "guest/link/driver.h"
#include "guest/link/musl.h"

namespace tranche::guest::hooks {

#define TRANCHE_CUDA
#define TRANCHE_NVML
#define TRANCHE_HOOK(Result, handler, symbol, per_thread, ...) \
  extern "C" [[gnu::visibility("default")]] Result symbol(__VA_ARGS__);
#include "abi/calls.def"

namespace {

struct Hook {
  const char* name;
  void (*own)();
  const void* entry;  // an Entry, which is one address

  void* ours() const { return reinterpret_cast<void*>(own); }
  void* theirs() const {
    void* address = nullptr;
    std::memcpy(static_cast<void*>(&address), entry, sizeof address);
    return address;
  }
};

// Filled in by the loader's relocations, before any code runs.
#define TRANCHE_ROW(table, symbol) {#symbol, reinterpret_cast<void (*)()>(&(symbol)), &(table).symbol},
const Hook kHooks[] = {
#define TRANCHE_CUDA
#define TRANCHE_HOOK(Result, handler, symbol, per_thread, ...) TRANCHE_ROW(cuda, symbol)
#include "abi/calls.def"
#define TRANCHE_NVML
#define TRANCHE_HOOK(Result, handler, symbol, per_thread, ...) TRANCHE_ROW(nvml, symbol)
#include "abi/calls.def"
};

const Hook* hook_named(const char* name) {
  if (std::strncmp(name, "cu", 2) != 0 && std::strncmp(name, "nvml", 4) != 0) return nullptr;
  for (const Hook& hook : kHooks) {
    if (std::strcmp(hook.name, name) == 0) return &hook;
  }
  return nullptr;
}

const link_map* object_at(const void* address) {
  Dl_info info;
  link_map* object = nullptr;
  return dladdr1(address, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0 ? object : nullptr;
}

bool loaded_before_guest(const link_map* object) {
  for (const link_map* earlier = object_at(kHooks); earlier != nullptr; earlier = earlier->l_prev) {
    if (earlier == object) return true;
  }
  return false;
}

struct Answer {
  bool given;  // if not, glibc answers, as if the guest were not there
  void* address;
};

[[gnu::noinline]] Answer intercept(void* handle, const char* name, const void* return_address) {
  const Hook* hook = hook_named(name);
  if (hook == nullptr) return {false, nullptr};
  if (musl::is_the_libc()) return {true, libc_dlsym()(handle, name) != nullptr ? hook->ours() : nullptr};
  const bool in_process = name[0] == 'c' ? load_cuda(Load::kIfPresent) : load_nvml(Load::kIfPresent);
  const bool exists = in_process && hook->theirs() != nullptr;
  const link_map* caller = object_at(return_address);
  if (is_driver_object(caller) && handle != RTLD_DEFAULT) return {false, nullptr};

  // An interposer ahead of the guest comes to its exports anyway. Anyone behind it would skip them.
  if (handle == RTLD_NEXT) return {exists && !loaded_before_guest(caller), hook->ours()};

  void* found = libc_dlsym()(handle, name);
  if (exists) return {true, found == hook->theirs() ? hook->ours() : found};
  // Programs probe for a symbol to learn whether there is a driver, and how new it is.
  return {true, found == hook->ours() ? libc_dlsym()(RTLD_NEXT, name) : found};
}

}  // namespace

void* substitute(void* address) {
  for (const Hook& hook : kHooks) {
    if (address != nullptr && hook.theirs() == address) return hook.ours();
  }
  return address;
}

}  // namespace tranche::guest::hooks

// glibc resolves RTLD_NEXT and RTLD_DEFAULT from its return address, so the last call here has to be a jump. This file
// is always compiled with optimisation for that, and a test holds it.
extern "C" [[gnu::visibility("default")]] void* dlsym(void* handle, const char* name) noexcept {
  const auto answer = tranche::guest::hooks::intercept(handle, name, __builtin_return_address(0));
  if (answer.given) return answer.address;
  return tranche::guest::libc_dlsym()(handle, name);
}
