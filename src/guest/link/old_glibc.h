// Included before every source file of the guest library. glibc 2.34 moved these functions into libc and gave them a
// new version; binding them to the first one lets a library built here load on glibc 2.28.
#pragma once

#if defined(__x86_64__)
#define TRANCHE_FIRST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define TRANCHE_FIRST_GLIBC "GLIBC_2.17"
#else
#error "NVIDIA's driver exists for x86-64 and AArch64 only"
#endif

#define TRANCHE_BIND_TO_FIRST_GLIBC(symbol) __asm__(".symver " #symbol "," #symbol "@" TRANCHE_FIRST_GLIBC)

TRANCHE_BIND_TO_FIRST_GLIBC(dlopen);
TRANCHE_BIND_TO_FIRST_GLIBC(dlvsym);
TRANCHE_BIND_TO_FIRST_GLIBC(dlerror);
TRANCHE_BIND_TO_FIRST_GLIBC(pthread_create);
TRANCHE_BIND_TO_FIRST_GLIBC(pthread_detach);
TRANCHE_BIND_TO_FIRST_GLIBC(pthread_join);
TRANCHE_BIND_TO_FIRST_GLIBC(pthread_key_create);
TRANCHE_BIND_TO_FIRST_GLIBC(pthread_mutex_trylock);
TRANCHE_BIND_TO_FIRST_GLIBC(pthread_setspecific);
TRANCHE_BIND_TO_FIRST_GLIBC(pthread_sigmask);

#if defined(__x86_64__)
__asm__(".symver dladdr1,dladdr1@GLIBC_2.3.3");
#else
TRANCHE_BIND_TO_FIRST_GLIBC(dladdr1);
#endif

// musl lacks these. One strong reference, and its loader would end the program before the guest could explain.
__asm__(".weak dladdr1, dlvsym, statx");
