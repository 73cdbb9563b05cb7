#include "host/arbiter.h"

#include "policy/fences.h"

namespace tranche::host {
namespace {

void settle_card(const Contest& contest) {
  std::vector<policy::ComputeDemand> demands;
  demands.reserve(contest.claims.size());
  for (const Claim& claim : contest.claims) {
    demands.push_back({claim.request, claim.limit, claim.directory->fence(claim.gpu)});
  }
  const std::vector<model::Fence> fences = policy::assign_fences(contest.layout, demands);
  for (std::size_t i = 0; i < fences.size(); ++i) {
    // An empty fence would lift the limit.
    if (fences[i] == 0 || fences[i] == demands[i].current) continue;
    contest.claims[i].directory->set_fence(contest.claims[i].gpu, fences[i]);
  }
}

}  // namespace

std::future<void> Arbiter::settle(std::vector<Contest> contests) {
  return worker_.ask([cards = std::move(contests)] {
    for (const Contest& contest : cards) settle_card(contest);
  });
}

}  // namespace tranche::host
