// Which stream captures are open. Synchronising a context would invalidate them, so the guest asks before it does.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest::captures {

CUresult begin(CUstream stream, DriverCall call);

// The stream's capture has ended, or the stream is gone.
void end(CUstream stream);
void end_all_in(CUcontext context);

bool any_open();

}  // namespace tranche::guest::captures
