// An ordinary library, loaded after the guest, with names that look like the driver's.
#include <dlfcn.h>

extern "C" {

int cuSomethingElse() { return 7; }
int cuMemPoolDestroy() { return 8; }

void* next_from_library(const char* name) {
  void* volatile found = dlsym(RTLD_NEXT, name);  // not a tail call, so that glibc sees this library as the caller
  return found;
}
}
