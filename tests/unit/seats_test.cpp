#include "policy/compute/seats.h"

#include <cmath>

#include "contenders.h"

namespace tranche::policy {
namespace {

std::vector<unsigned> sizes(const std::vector<Contender>& contenders, Fence Seat::*part) {
  std::vector<unsigned> sms;
  for (const Seat& seat : assign_seats(kH100, contenders)) sms.push_back(kH100.sms_in(seat.*part));
  return sms;
}

TEST(Seats, LimitsRoundDownToTheBestMixOfUnits) {
  const std::pair<unsigned, unsigned> cases[] = {{1, 8}, {10, 12}, {25, 32}, {40, 52}, {50, 64}, {60, 76}, {99, 124}};
  for (const auto& [percent, sms] : cases) EXPECT_THAT(sizes({limited(percent)}, &Seat::home), ElementsAre(sms));
}

TEST(Seats, RequestsRoundToTheNearestThatFitTogether) {
  const std::pair<unsigned, unsigned> cases[] = {{1, 8}, {40, 52}, {50, 64}, {60, 80}, {90, 120}, {100, 132}};
  for (const auto& [percent, sms] : cases) EXPECT_THAT(sizes({requested(percent)}, &Seat::own), ElementsAre(sms));
  EXPECT_THAT(sizes({requested(25), requested(75)}, &Seat::own), ElementsAre(32, 100));
  EXPECT_THAT(sizes({requested(50), requested(50)}, &Seat::own), ElementsAre(68, 64));
}

TEST(Seats, SecondHomeDoesWithoutTheLeftoverRatherThanShareIt) {
  EXPECT_THAT(sizes({limited(40), limited(40), {}}, &Seat::home), ElementsAre(52, 48, 0));
}

TEST(Seats, RequestDoesNotShrinkALimitThatFitsBesideIt) {
  for (const unsigned request : {50, 60}) {
    EXPECT_THAT(sizes({requested(request), limited(40)}, &Seat::home), ElementsAre(0, 52));
  }
}

TEST(Seats, HomesOverlapEachOtherAndLeaveARequestAlone) {
  EXPECT_THAT(sizes({requested(50), limited(40), limited(40)}, &Seat::home), ElementsAre(0, 52, 52));
}

TEST(Seats, MoreRequestsThanUnitsOverlap) {
  EXPECT_THAT(sizes(std::vector(50, requested(2)), &Seat::own), testing::Each(testing::AnyOf(8, 12)));
}

RC_GTEST_PROP(Seats, RequestsAreDisjointAndNearTheirShares, ()) {
  const Seating seating = seated(any_contenders(), any_layout());
  Fence taken = 0;
  double rounded_up = 0;  // small requests get a whole group, which the large ones may have to give
  for (const Contender& contender : seating.contenders) {
    if (contender.request > Share{})
      rounded_up += static_cast<double>(minus(8, contender.request.of(seating.layout.sms)));
  }
  for (std::size_t i = 0; i < seating.seats.size(); ++i) {
    const Fence own = seating.seats[i].own;
    const double exact = seating.contenders[i].request.basis_points / 1e4 * seating.layout.sms;
    RC_ASSERT((own != 0) == (exact > 0));
    RC_ASSERT((own & taken) == 0U);
    RC_ASSERT(std::abs(seating.layout.sms_in(own) - exact) < 12 + rounded_up);
    taken |= own;
  }
}

RC_GTEST_PROP(Seats, HomesHoldTheirOwnRequestAndNobodyElses, ()) {
  const Seating seating = seated(any_contenders(), any_layout());
  for (const Seat& seat : seating.seats) {
    for (const Seat& other : seating.seats) {
      if (seat.home != 0) RC_ASSERT((seat.home & other.own) == (&seat == &other ? seat.own : 0));
    }
  }
}

RC_GTEST_PROP(Seats, HomesAreDisjointWhileTheLimitsFit, ()) {
  std::vector<Contender> contenders;
  for (unsigned left = 100; left > 0 && contenders.size() < 7; left -= contenders.back().limit->basis_points / 100) {
    contenders.push_back(limited(any_between(1, std::min(left, 99U))));
  }
  Fence taken = 0;
  for (const Seat& seat : assign_seats(any_layout(), contenders)) {
    RC_ASSERT(seat.home != 0U);
    RC_ASSERT((seat.home & taken) == 0U);
    taken |= seat.home;
  }
}

}  // namespace
}  // namespace tranche::policy
