// What the standard containers need from a C++ run time. Defining it here keeps the exception machinery, and the new
// glibc that it needs, out of the library. None of it is exported.
#include <cstdlib>
#include <new>

#include "guest/link/say.h"

namespace {

// An uncaught exception would end the same way: CUDA's callers are C.
[[noreturn]] void give_up(const char* cause) {
  tranche::guest::say("the guest library cannot go on: %s", cause);
  std::abort();
}

}  // namespace

void* operator new(std::size_t bytes) {
  void* block = std::malloc(bytes != 0 ? bytes : 1);
  if (block == nullptr) give_up("out of host memory");
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t) noexcept { std::free(block); }

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-std-namespace-modification)
namespace std {
void __throw_bad_alloc() { give_up("out of host memory"); }
void __throw_bad_array_new_length() { give_up("out of host memory"); }
void __throw_length_error(const char* what) { give_up(what); }
void __throw_system_error(int) { give_up("a lock failed"); }
}  // namespace std

// glibc links its own into each library, with a strong reference that musl could not resolve.
extern "C" {
[[gnu::weak]] int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* library);
int pthread_atfork(void (*prepare)(), void (*parent)(), void (*child)()) noexcept {
  return __register_atfork(prepare, parent, child, nullptr);  // the library is never unloaded
}
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-std-namespace-modification)
