// Which stream captures are open. Synchronising a context would invalidate them, so the guest asks before it does.
#pragma once

#include <optional>

#include "guest/link/support.h"

namespace tranche::guest::captures {

CUresult begin(CUstream stream, DriverCall call);

// The stream's capture has ended, or the stream is gone.
void end(CUstream stream);
void end_all_in(CUcontext context);

extern constinit std::atomic<unsigned> open_count;
inline bool any_open() { return open_count.load() != 0; }

// Whether a launch on the stream would only be recorded, or be refused because another stream is being captured.
bool would_record(CUstream stream);

// Makes a call that would invalidate a capture. Returns nothing, and does nothing, if one is open.
std::optional<CUresult> unless_open(DriverCall call);

// The same for a wait for a context, its green contexts and so its twins.
std::optional<CUresult> synchronise_unless_open(CUcontext context);

}  // namespace tranche::guest::captures
