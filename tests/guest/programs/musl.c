// Built by the test with musl: once as a driver that would grant anything, and once as a program that uses it.
#include <dlfcn.h>
#include <stdio.h>

#ifdef DRIVER
int cuInit(unsigned flags) { return 0; }
#else
int main(int count, char** arguments) {
  printf("next=%d\n", dlsym(RTLD_NEXT, "puts") != NULL);
  int (*init)(unsigned) = dlsym(dlopen(arguments[1], RTLD_NOW), "cuInit");
  printf("init=%d\n", init(0));
  return 0;
}
#endif
