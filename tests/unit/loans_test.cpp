#include "policy/compute/loans.h"

#include <algorithm>
#include <cmath>

#include "contenders.h"

namespace tranche::policy {
namespace {

std::vector<unsigned> sms_of(const std::vector<Contender>& contenders, const Company& active) {
  std::vector<unsigned> sms;
  for (const Fence fence : lend_sms(seated(contenders), active)) sms.push_back(kH100.sms_in(fence));
  return sms;
}

const Contender kBatch = requested(0, Priority::kBatch);

TEST(Loans, BatchHasTheCardUntilALatencyOwnerWakes) {
  const std::vector contenders{requested(60, Priority::kLatency), kBatch};
  EXPECT_THAT(sms_of(contenders, {1}), ElementsAre(0, 132));
  EXPECT_THAT(sms_of(contenders, {0, 1}), ElementsAre(132, 52));
}

TEST(Loans, IdleRequestGoesToTheHighestPriority) {
  const std::vector contenders{requested(30, Priority::kLatency), requested(30, Priority::kLatency), kBatch};
  EXPECT_THAT(sms_of(contenders, {0, 2}), ElementsAre(132, 0, 52));
}

TEST(Loans, BatchKeepsOneGroupBesideStandard) { EXPECT_THAT(sms_of({{}, kBatch}, {0, 1}), ElementsAre(132, 8)); }

TEST(Loans, EqualsNeedNoFenceAndWeightsDo) {
  EXPECT_THAT(sms_of({{}, {}}, {0, 1}), ElementsAre(132, 132));
  EXPECT_THAT(sms_of({{.weight = 2}, {}}, {0, 1}), ElementsAre(92, 40));
  EXPECT_THAT(sms_of({{.weight = 2}, {}, {}}, {0, 1, 2}), ElementsAre(68, 64, 64));
}

TEST(Loans, LimitTakesAnIdleRequestsSmsAndGivesThemBack) {
  EXPECT_THAT(sms_of({requested(75), limited(50)}, {1}), ElementsAre(0, 64));
  EXPECT_THAT(sms_of({requested(75), limited(50)}, {0, 1}), ElementsAre(116, 16));
}

struct Case {
  Seating seating = seated(any_contenders(), any_layout());
  Company active = any_company(seating.contenders);
  std::vector<Fence> fences = lend_sms(seating, active);

  Case() {
    for (const std::size_t i : active) RC_LOG() << text("{} owns {:016b} and has {:016b}\n", i, own(i), fences[i]);
  }

  unsigned sms(Fence fence) const { return seating.layout.sms_in(fence); }
  Fence own(std::size_t i) const { return seating.seats[i].own; }
  Priority priority(std::size_t i) const { return seating.contenders[i].priority; }
  bool has_room(std::size_t i, unsigned unit) const {
    return sms(fences[i] | unit_bit(unit)) <= seating.seats[i].most_sms;
  }
  bool is_last_resort(std::size_t i) const { return own(i) == 0 && sms(fences[i]) == seating.layout.group_size; }

  Fence spare() const {
    Fence units = all_units(seating.layout);
    for (const std::size_t i : active) units &= ~own(i);
    return units;
  }
};

RC_GTEST_PROP(Loans, RequestIsThereWheneverItsOwnerIsActive, ()) {
  const Case card;
  const bool groups_are_all_requested = (card.spare() & ~unit_bit(card.seating.layout.groups)) == 0;
  Fence intruded = 0;
  for (const std::size_t owner : card.active) {
    RC_ASSERT((card.fences[owner] & card.own(owner)) == card.own(owner));
    for (const std::size_t other : card.active) intruded |= other != owner ? card.fences[other] & card.own(owner) : 0;
  }
  RC_ASSERT(card.sms(intruded) <= (groups_are_all_requested ? card.seating.layout.group_size : 0));
}

RC_GTEST_PROP(Loans, EveryoneHasAGroupAndNoLimitIsPassed, ()) {
  const Case card;
  for (const std::size_t i : card.active) {
    const std::uint64_t most = card.seating.contenders[i].limit.value_or(kWholeShare).of(card.seating.layout.sms);
    for (const Fence fence : {card.fences[i], baseline_sms(card.seating, i)}) {
      RC_ASSERT(card.sms(fence) >= card.seating.layout.group_size);
      RC_ASSERT(card.sms(fence) <= std::max<std::uint64_t>(most, 8));
    }
  }
}

RC_GTEST_PROP(Loans, NoGroupIdlesThatSomeoneHasRoomFor, ()) {
  const Case card;
  Fence used = 0;
  for (const Fence fence : card.fences) used |= fence;
  for (unsigned unit = 0; unit < card.seating.layout.groups; ++unit) {
    for (const std::size_t i : card.active) RC_ASSERT((used & unit_bit(unit)) != 0U || !card.has_room(i, unit));
  }
}

RC_GTEST_PROP(Loans, LowerPriorityBorrowsOnlyWhatHigherOnesHaveOrCannotTake, ()) {
  const Case card;
  for (const std::size_t low : card.active) {
    for (unsigned unit = 0; unit < card.seating.layout.groups && !card.is_last_resort(low); ++unit) {
      if ((card.fences[low] & card.spare() & unit_bit(unit)) == 0) continue;
      for (const std::size_t high : card.active) {
        if (card.priority(high) >= card.priority(low) || !card.has_room(high, unit)) continue;
        // Only a sized latency partition leaves its loan open to others.
        const auto shares_it = [&](std::size_t i) {
          return card.priority(i) == Priority::kLatency && card.own(i) != 0 && (card.fences[i] & unit_bit(unit)) != 0;
        };
        RC_ASSERT(std::ranges::any_of(card.active, shares_it));
        for (const Seat& seat : card.seating.seats) RC_ASSERT((seat.own & unit_bit(unit)) == 0U);
      }
    }
  }
}

RC_GTEST_PROP(Loans, PeersSplitALoanByWeight, ()) {
  std::vector<Contender> peers(any_between(2, 4));
  Company all;
  double weights = 0;
  for (Contender& peer : peers) {
    peer = {.request = Share::percent(any_between(1, 15)), .weight = any_between(1, 6)};
    weights += peer.weight;
    all.push_back(all.size());
  }
  const Seating seating = seated(peers, any_layout());
  const std::vector<Fence> fences = lend_sms(seating, all);
  unsigned spare = seating.layout.sms;
  for (const Seat& seat : seating.seats) spare -= seating.layout.sms_in(seat.own);
  for (const std::size_t i : all) {
    const double loan = seating.layout.sms_in(fences[i] & ~seating.seats[i].own);
    RC_ASSERT(std::abs(loan - spare * peers[i].weight / weights) <= 12);
  }
}

RC_GTEST_PROP(Loans, BaselinesKeepOffOtherRequestsButForOneGroup, ()) {
  const Seating seating = seated(any_contenders(), any_layout());
  Fence intruded = 0;
  for (std::size_t i = 0; i < seating.seats.size(); ++i) {
    const Fence baseline = baseline_sms(seating, i);
    RC_ASSERT((baseline & seating.seats[i].own) == seating.seats[i].own);
    for (const Seat& other : seating.seats) intruded |= &other != &seating.seats[i] ? baseline & other.own : 0;
  }
  RC_ASSERT(seating.layout.sms_in(intruded) <= seating.layout.group_size);
}

}  // namespace
}  // namespace tranche::policy
