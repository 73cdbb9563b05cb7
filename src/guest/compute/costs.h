// How long each kind of launch has taken on the GPU. It is a cache: entries evict each other, and threads race
// harmlessly for them.
#pragma once

#include <cstdint>
#include <optional>

namespace tranche::guest::costs {

// A hash of what decides a launch's length, as far as the guest can see it: the kernel or graph, its grid, the fence.
using Key = std::uint64_t;

struct Cost {
  std::uint64_t least_ns;   // what it takes when it waits for nothing
  std::uint64_t likely_ns;  // errs on the long side, since the same kernel may be given more work
  bool due;                 // to be timed again
};

std::optional<Cost> recall(Key key);

// Only a sample that is `trusted` not to include a wait for a launch that was held back can raise the least time.
// Otherwise each hold would justify a longer one.
void learn(Key key, std::uint64_t took_ns, bool trusted);

}  // namespace tranche::guest::costs
