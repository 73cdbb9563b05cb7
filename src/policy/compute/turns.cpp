#include "policy/compute/turns.h"

#include <algorithm>
#include <map>
#include <set>

namespace tranche::policy {
namespace {

constexpr Nanos kMostDebt = std::chrono::seconds(10);

bool competes(const TurnTaker& taker) { return taker.active && !taker.gpus.empty(); }
Nanos times(Nanos span, double factor) { return std::chrono::duration_cast<Nanos>(span * factor); }

// A constant lead leaves the long-run shares alone, and lets a higher priority cut in when it wakes.
Nanos standing(const TurnTaker& taker) {
  const int rank = static_cast<int>(model::Priority::kBatch) - static_cast<int>(taker.priority);
  return taker.credit + kTurnSlack * (4 * rank + (taker.holds ? 1 : 0));
}

}  // namespace

void reckon(std::span<TurnTaker* const> takers, Nanos elapsed) {
  struct Card {
    Nanos demanded{};
    Nanos longest{};
    Share shares;
    Nanos best_credit = Nanos::min();
  };
  std::map<unsigned, Card> cards;
  const auto demand = [&](const TurnTaker& taker) { return taker.holds && taker.active ? elapsed : taker.used; };
  for (const TurnTaker* taker : takers) {
    for (const unsigned gpu : taker->gpus) {
      Card& card = cards[gpu];
      card.demanded += demand(*taker);
      card.longest = std::max({card.longest, demand(*taker), elapsed, Nanos(1)});
      if (taker->active) card.shares += taker->share;
    }
  }

  for (TurnTaker* taker : takers) {
    double paid = 0;
    double earned = 1;
    for (const unsigned gpu : taker->gpus) {
      const Card& card = cards[gpu];
      paid = std::max(paid, card.longest * 1.0 / std::max(card.demanded, card.longest));
      const Share whole = taker->active ? std::max(card.shares, Share{1}) : kWholeShare;
      earned = std::min(earned, 1.0 * taker->share.basis_points / whole.basis_points);
    }
    taker->credit = std::max(taker->credit + times(elapsed, earned) - times(demand(*taker), paid), -kMostDebt);
    // Time that it did not want is not saved up.
    if (!competes(*taker)) taker->credit = std::min(taker->credit, Nanos{});
    for (const unsigned gpu : taker->gpus) {
      if (taker->active) cards[gpu].best_credit = std::max(cards[gpu].best_credit, taker->credit);
    }
  }

  // A debt that all on a card have is owed to nobody, and a newcomer must not collect it.
  for (TurnTaker* taker : takers) {
    if (!competes(*taker)) continue;
    Nanos best = Nanos::min();
    for (const unsigned gpu : taker->gpus) best = std::max(best, cards[gpu].best_credit);
    taker->credit -= std::min(best, Nanos{});
  }
}

void choose_turns(std::span<TurnTaker* const> takers) {
  std::vector<TurnTaker*> queue(takers.begin(), takers.end());
  std::ranges::stable_sort(queue, std::greater(), [](const TurnTaker* taker) { return standing(*taker); });
  std::set<unsigned> taken;
  for (TurnTaker* taker : queue) {
    const bool free = std::ranges::none_of(taker->gpus, [&](unsigned gpu) { return taken.contains(gpu); });
    taker->holds = competes(*taker) && free;
    if (taker->holds) taken.insert(taker->gpus.begin(), taker->gpus.end());
    // One that wakes need not wait for the daemon to hear of it, unless it is in debt or is there to fill the gaps.
    const bool may_start = taker->credit > -kTurnSlack && taker->priority != model::Priority::kBatch;
    taker->waits = !taker->gpus.empty() && !(taker->active ? free : may_start);
  }
}

}  // namespace tranche::policy
