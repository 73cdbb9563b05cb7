// All of this process's memory that can move. A move that fails or is given up loses nothing: each piece is then on the
// card or on the host, and either move may follow. It is for one thread at a time, which for a move has shut the door
// and drained the device.
#pragma once

#include "guest/swap/patience.h"

namespace tranche::guest::swap::cargo {

// From the start of a move out until a move in has succeeded. The door stays shut meanwhile.
bool is_out();
std::uint64_t movable_bytes();  // or moved

// Tell the dock what a move out would need: the first behind a shut door, and the second after the drain.
void plan_room();
void plan_rings();

// CUDA_ERROR_OPERATING_SYSTEM means that the host has no memory to give, and CUDA_ERROR_NOT_READY that the patience
// ended. Both wait for the siblings with which the process shares memory.
CUresult move_out(Patience goes_on);
// A copy that has begun is cut short only once `may_copy` is false.
CUresult move_in(Patience goes_on, Patience may_copy);

// A chore while it is out: pins a little more of its copy, if the grant allows. False if there was nothing to do.
bool pin_copy();

// For a process that is exiting: zeroes and frees what it has on the card, as far as no other process uses it.
void destroy();

}  // namespace tranche::guest::swap::cargo
