#include "policy/fences.h"

#include "support.h"

#include <rapidcheck/gtest.h>

namespace tranche::policy {
namespace {

using model::Fence;
using model::SmLayout;

ComputeDemand limited(unsigned percent) { return {.limit = Share::percent(percent)}; }
ComputeDemand requested(unsigned percent) { return {.request = Share::percent(percent)}; }

// Assigns, and makes the result each demand's current fence.
std::vector<unsigned> settle(std::vector<ComputeDemand>& demands, const SmLayout& layout = kH100) {
  std::vector<unsigned> sms;
  const std::vector<Fence> fences = assign_fences(layout, demands);
  for (std::size_t i = 0; i < fences.size(); ++i) sms.push_back(layout.sms_in(demands[i].current = fences[i]));
  return sms;
}

SmLayout any_layout() {
  return *rc::gen::element(kH100, SmLayout{108, 8, 13, 4}, SmLayout{58, 8, 7, 2}, SmLayout{128, 8, 16, 0});
}

// Up to seven, whose shares add up to no more than `budget` percent.
std::vector<ComputeDemand> any_demands(unsigned budget) {
  std::vector<ComputeDemand> demands;
  for (int count = *rc::gen::resize(100, rc::gen::inRange(1, 8)); count > 0 && budget > 0; --count) {
    const unsigned share = *rc::gen::resize(100, rc::gen::inRange(1U, std::min(budget, 99U) + 1));
    budget -= share;
    ComputeDemand both = limited(share);
    both.request = Share::percent(*rc::gen::resize(100, rc::gen::inRange(0U, share + 1)));
    demands.push_back(*rc::gen::element(limited(share), both, requested(share)));
  }
  return demands;
}

TEST(Fences, SharesRoundDownToTheBestMixOfUnits) {
  const std::pair<unsigned, unsigned> cases[] = {{1, 8}, {10, 12}, {25, 32}, {40, 52}, {50, 64}, {60, 76}, {99, 124}};
  for (const auto& [percent, sms] : cases) {
    std::vector demands{limited(percent)};
    EXPECT_THAT(settle(demands), ElementsAre(sms)) << percent;
  }
}

TEST(Fences, SecondFenceDoesWithoutTheLeftoverRatherThanShareIt) {
  std::vector demands{limited(40), limited(40), ComputeDemand{}};
  EXPECT_THAT(settle(demands), ElementsAre(52, 48, 0));
  EXPECT_EQ(demands[0].current & demands[1].current, 0);
}

TEST(Fences, RequestDoesNotShrinkALimitThatFitsBesideIt) {
  for (const unsigned request : {50, 60}) {
    std::vector demands{requested(request), limited(40)};
    EXPECT_THAT(settle(demands), ElementsAre(0, 52));
  }
}

TEST(Fences, FencesOverlapEachOtherBeforeTheyTakeARequestsSms) {
  std::vector demands{requested(50), limited(40), limited(40)};
  EXPECT_THAT(settle(demands), ElementsAre(0, 52, 52));
  EXPECT_GE(kH100.sms - kH100.sms_in(demands[1].current | demands[2].current), 64);
}

TEST(Fences, OverlapGoesWhenAPartitionLeaves) {
  std::vector demands{limited(45), limited(45), limited(45)};
  settle(demands);
  const Fence oldest = demands[0].current;
  ASSERT_NE(oldest & demands[2].current, 0);
  demands.erase(demands.begin() + 1);
  settle(demands);
  EXPECT_EQ(demands[0].current, oldest);
  EXPECT_EQ(demands[0].current & demands[1].current, 0);
}

RC_GTEST_PROP(Fences, AreDisjointWhileTheSharesFit, ()) {
  const SmLayout layout = any_layout();
  std::vector<ComputeDemand> demands;
  for (const ComputeDemand& demand : any_demands(100)) {
    demands.push_back(demand);
    settle(demands, layout);
    Fence covered = 0;
    for (const ComputeDemand& placed : demands) {
      RC_ASSERT((covered & placed.current) == 0U);
      covered |= placed.current;
    }
  }
}

RC_GTEST_PROP(Fences, LeaveRequestsTheirSmsWhileTheSharesFit, ()) {
  std::vector<ComputeDemand> demands = any_demands(100);
  // A share below one group rounds up, and then the card can be short.
  std::erase_if(demands, [](const auto& demand) { return demand.limit.value_or(demand.request) < Share::percent(7); });
  settle(demands);
  unsigned taken = 0;
  for (const ComputeDemand& demand : demands) {
    taken += demand.limit ? kH100.sms_in(demand.current) : round_to_sms(demand.request, kH100);
  }
  RC_ASSERT(taken <= kH100.sms);
}

RC_GTEST_PROP(Fences, EveryLimitHasOneAndKeepsWithinIt, ()) {
  const SmLayout layout = any_layout();
  std::vector<ComputeDemand> demands = any_demands(*rc::gen::element(100U, 400U));
  const std::vector<unsigned> sms = settle(demands, layout);
  for (std::size_t i = 0; i < demands.size(); ++i) {
    RC_ASSERT((sms[i] >= layout.group_size) == demands[i].limit.has_value());
    RC_ASSERT(sms[i] <= std::max<std::uint64_t>(demands[i].limit.value_or(Share{}).of(layout.sms), 12));
  }
}

RC_GTEST_PROP(Fences, StayPutWhenNothingHasChanged, ()) {
  const SmLayout layout = any_layout();
  std::vector<ComputeDemand> demands = any_demands(*rc::gen::element(100U, 400U));
  settle(demands, layout);
  const std::vector<Fence> again = assign_fences(layout, demands);
  for (std::size_t i = 0; i < demands.size(); ++i) RC_ASSERT(again[i] == demands[i].current);
}

}  // namespace
}  // namespace tranche::policy
