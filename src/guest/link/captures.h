// Which stream captures are open. Synchronising a context would invalidate them, so the guest asks before it does.
#pragma once

#include <optional>

#include "guest/link/support.h"

namespace tranche::guest::captures {

CUresult begin(CUstream stream, DriverCall call);

// The stream's capture has ended, or the stream is gone.
void end(CUstream stream);
void end_all_in(CUcontext context);

bool any_open();

// Waits for a context, its green contexts and so its twins. Returns nothing, and does nothing, if a capture is open.
std::optional<CUresult> synchronise_unless_open(CUcontext context);

}  // namespace tranche::guest::captures
