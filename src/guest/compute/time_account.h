// Books the GPU time that this process uses in the partition's account, and keeps the partition within its time limit.
// That takes no daemon, and all of the partition's processes pause together, on all of its GPUs.
#pragma once

#include <cstdint>

namespace tranche::guest::time_account {

// Bit i of `gpus` says that GPU i had work in flight in that span.
void book(std::uint32_t gpus, std::uint64_t from_ns, std::uint64_t to_ns);

// What is left of the partition's pause.
std::uint64_t pause_ns();

// Work that outlasts what is expected of it, while a launch with nothing before it is held back, may be waiting for
// that launch, as one rank's kernel waits for another's. Charging for that would prolong the wait for ever. So that
// time is charged only if the work then finishes with launches still held back.
void expect_work_for(std::uint64_t ns);
void note_finished_work();
void note_held_launch(std::uint64_t from_ns, std::uint64_t to_ns);
bool launch_was_held_since(std::uint64_t moment_ns);

}  // namespace tranche::guest::time_account
