#include "policy/compute/time_shares.h"

#include <algorithm>

namespace tranche::policy {
namespace {

void lend(const std::vector<Contender>& contenders, const Company& borrowers, Share spare, std::vector<Share>& shares) {
  const auto room = [&](std::size_t i) { return contenders[i].limit.value_or(kWholeShare) - shares[i]; };
  for (const model::Priority priority : kPriorities) {
    // Those whose limits bind come first, and what they leave goes to the others.
    Company peers = with_priority(contenders, borrowers, priority);
    std::ranges::stable_sort(peers, {},
                             [&](std::size_t i) { return 1.0 * room(i).basis_points / contenders[i].weight; });
    std::uint64_t weights = 0;
    for (const std::size_t i : peers) weights += contenders[i].weight;
    for (const std::size_t i : peers) {
      const auto due = static_cast<std::uint32_t>(std::uint64_t{spare.basis_points} * contenders[i].weight /
                                                  std::max<std::uint64_t>(weights, 1));
      const Share loan = std::min(Share{due}, room(i));
      shares[i] += loan;
      spare = spare - loan;
      weights -= contenders[i].weight;
    }
  }
}

}  // namespace

std::vector<Share> divide_time(const std::vector<Contender>& contenders, const Company& active) {
  std::vector<Share> granted(contenders.size());
  Share spare = kWholeShare;
  std::uint32_t without_request = 0;
  for (const std::size_t i : active) {
    spare = spare - (granted[i] = contenders[i].request);
    without_request += contenders[i].request == Share{} ? 1 : 0;
  }
  const auto least = [&](std::size_t i) {
    const Share part{std::max(kTimeForTheRest.basis_points / std::max(without_request, 1U), 1U)};
    return contenders[i].request == Share{} ? std::min(part, contenders[i].limit.value_or(part)) : Share{};
  };

  // What is set aside for one can leave another short in turn.
  for (Company borrowers = active;;) {
    std::vector<Share> shares = granted;
    lend(contenders, borrowers, spare, shares);
    const auto starved = std::erase_if(borrowers, [&](std::size_t i) {
      if (shares[i] >= least(i)) return false;
      spare = spare - (granted[i] = least(i));
      return true;
    });
    if (starved == 0) return shares;
  }
}

}  // namespace tranche::policy
