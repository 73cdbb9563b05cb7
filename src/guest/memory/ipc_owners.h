// Notices when a process whose blocks this one has opened is gone. Its slot is credited back then, but the blocks stay
// on the card for as long as they are open here.
#pragma once

#include <cstdint>
#include <vector>

namespace tranche::guest::ipc_owners {

// Takes `lifeline`, a pipe whose other end only the owner holds. `on_death` runs on a thread of the guest's, unless
// the process is out of threads or descriptors.
void watch(std::uint64_t owner, int lifeline, void (*on_death)(std::uint64_t owner));

// Those that are gone, and for which `on_death` has not yet returned.
std::vector<std::uint64_t> just_died();

}  // namespace tranche::guest::ipc_owners
