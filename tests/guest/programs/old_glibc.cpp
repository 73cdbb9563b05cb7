// Linked by the test against an old glibc, and run with the guest library preloaded.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <string.h>

int main() {
  Dl_info owner{};
  dladdr(dlsym(RTLD_DEFAULT, "dlsym"), &owner);
  printf("glibc=%s\n", gnu_get_libc_version());
  printf("guest=%d\n", strstr(owner.dli_fname, "libtranche") != nullptr);
  printf("next=%d\n", dlsym(RTLD_NEXT, "puts") != nullptr);
  printf("driver=%d\n", dlsym(RTLD_DEFAULT, "cuInit") != nullptr);
  return 0;
}
