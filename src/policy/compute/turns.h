// Whose turn it is. Each partition earns credit at the rate of its share and spends it on GPU time, and the one with
// the most runs. A partition has its turn on all of its GPUs at once.
#pragma once

#include <span>

#include "policy/compute/contender.h"

namespace tranche::policy {

// A turn ends once another partition is this far ahead in credit.
inline constexpr Nanos kTurnSlack = std::chrono::milliseconds(5);

struct TurnTaker {
  std::vector<unsigned> gpus;  // on which partitions take turns, or would if it were active
  Share share;
  model::Priority priority = model::Priority::kStandard;
  bool active = false;
  Nanos used{};  // measured since the last reckoning

  Nanos credit{};
  bool holds = false;
  bool waits = false;  // its launches do
};

// Settles the time since the last call. The holder of a turn pays for all of it, since nobody else could use it. Work
// that runs on out of turn pays what was measured, and where the two overlap the card has given each a part.
void reckon(std::span<TurnTaker* const> takers, Nanos elapsed);

// Sets `holds` and `waits`.
void choose_turns(std::span<TurnTaker* const> takers);

}  // namespace tranche::policy
