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

// NOLINTBEGIN(bugprone-reserved-identifier)
namespace std {
void __throw_bad_alloc() { give_up("out of host memory"); }
void __throw_bad_array_new_length() { give_up("out of host memory"); }
void __throw_length_error(const char* what) { give_up(what); }
void __throw_system_error(int) { give_up("a lock failed"); }
}  // namespace std
// NOLINTEND(bugprone-reserved-identifier)
