#include "policy/memory/victims.h"

#include <tuple>

namespace tranche::policy::memory {
namespace {

enum class Ground { kIdle, kBorrows, kHadItsTurn };

struct Candidate {
  std::size_t index;
  Ground ground;
  bool gives_up_promise;  // or else only its loans are called in
};

// Priorities are numbered from the highest.
std::optional<Candidate> consider(const Holder& holder, std::size_t index, const Claimant& claimant) {
  if (!holder.can_leave()) return std::nullopt;
  const bool idle = holder.idle_since && *holder.idle_since <= claimant.idle_before;
  if (idle && (holder.sleeps || holder.borrows())) return Candidate{index, Ground::kIdle, holder.sleeps};
  const bool turn_is_over = holder.sleeps && holder.serves && claimant.turns_end &&
                            holder.awake_since <= *claimant.turns_end && holder.priority >= claimant.priority;
  if (holder.borrows() && (claimant.within_promise || holder.priority > claimant.priority)) {
    return Candidate{index, Ground::kBorrows, turn_is_over};
  }
  return turn_is_over ? std::optional(Candidate{index, Ground::kHadItsTurn, true}) : std::nullopt;
}

// Of equals, the borrower that came last has the least to lose.
auto rank(const Candidate& candidate, const Holder& holder) {
  const Clock::duration since = holder.idle_since.value_or(holder.awake_since).time_since_epoch();
  return std::tuple(candidate.ground, -static_cast<int>(holder.priority),
                    candidate.ground == Ground::kBorrows ? -since : since);
}

Room gain_from(const Candidate& candidate, const Holder& holder) {
  Room gain = swing_of(holder);
  if (!candidate.gives_up_promise) {
    for (auto& [card, bytes] : gain) bytes.promised = 0;
  }
  return gain;
}

bool helps(const Candidate& candidate, const Holder& holder, const Room& room, const Room& need) {
  const Room gain = gain_from(candidate, holder);
  return std::ranges::any_of(holder.gpus, [&](const Holding& part) {
    if (!need.contains(part.card) || (!candidate.gives_up_promise && part.borrowed_bytes() == 0)) return false;
    const Bytes lacking = lack(room, part.card, need.at(part.card));
    return (lacking.promised > 0 && gain.at(part.card).promised > 0) ||
           (lacking.held > 0 && gain.at(part.card).held > 0);
  });
}

}  // namespace

std::optional<std::vector<std::size_t>> choose_victims(const std::vector<Holder>& holders, const Claimant& claimant,
                                                       Room room, std::uint64_t host_room_bytes) {
  std::vector<Candidate> candidates;
  for (std::size_t index = 0; index < holders.size(); ++index) {
    if (const auto candidate = consider(holders[index], index, claimant)) candidates.push_back(*candidate);
  }
  std::ranges::stable_sort(candidates, {}, [&](const Candidate& one) { return rank(one, holders[one.index]); });

  std::vector<Candidate> chosen;
  for (const Candidate& candidate : candidates) {
    const Holder& holder = holders[candidate.index];
    const std::uint64_t host_bytes = holder.backed ? 0 : holder.host_need_bytes();
    if (host_bytes > host_room_bytes || !helps(candidate, holder, room, claimant.need)) continue;
    host_room_bytes -= host_bytes;
    add(room, gain_from(candidate, holder));
    chosen.push_back(candidate);
  }
  if (!fits(room, claimant.need)) return std::nullopt;

  // A later one may have made an earlier one needless.
  std::vector<std::size_t> victims;
  for (auto candidate = chosen.rbegin(); candidate != chosen.rend(); ++candidate) {
    Room without = room;
    take(without, gain_from(*candidate, holders[candidate->index]));
    fits(without, claimant.need) ? room.swap(without) : victims.push_back(candidate->index);
  }
  return victims;
}

}  // namespace tranche::policy::memory
