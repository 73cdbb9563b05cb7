// What a move needs on the host, and the chores of getting and returning it, which are done a little at a time while
// the swapper has nothing else to do. It is for one thread at a time, apart from forget().
#pragma once

#include "guest/swap/ferry.h"

namespace tranche::guest::swap::dock {

// Pages for the copy of the process's own memory, or null. They are the last move's, if some of those are left.
std::byte* room_for(std::uint64_t bytes);
// The same for a process that is not drained yet, so it leaves alone what would have to be unpinned.
void plan_room(std::uint64_t bytes);

// The part of the room that is pinned outlasts a resume. It changes only in a process that is drained.
std::span<std::byte> pinned();
void aim_pins_at(std::uint64_t bytes);  // at most the room's size
bool pin_slice(CUcontext context);      // false if it could not, or that much is pinned

// These two are for a context that is idle behind a shut door. The first leaves the pinning to the chores.
void plan_ring(CUcontext context, const ferry::Tuning& tuning);
CUresult ring_for(CUcontext context, const ferry::Tuning& tuning, const Ring*& ring);

// The context has ended.
void forget(CUcontext context);

// The program is about to run: nothing more is prepared, and what is not pinned of the room goes back to the system.
void clear();
void give_back(HostPages of_a_share);

// Giving a share's pages back empties its file, so that must be over before the file is filled again.
void finish_with_shares();

// These return false when there was nothing to do. The first makes no call to the driver, and the second is for a
// drain.
bool populate_room();
bool prepare();
bool tidy();

}  // namespace tranche::guest::swap::dock
