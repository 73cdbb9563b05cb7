// A program that is linked with musl can inherit the guest library through LD_PRELOAD. The hooks rely on glibc's
// loader, so there they refuse every call, and the program runs without CUDA.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::musl {

bool is_the_libc();

// Its own dlsym, which the guest's hides.
Lookup find_dlsym();

}  // namespace tranche::guest::musl
