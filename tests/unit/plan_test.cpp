#include "policy/compute/plan.h"

#include "contenders.h"
#include "policy/compute/linger.h"

namespace tranche::policy {
namespace {

constexpr Window kWindow = 3ms;

std::vector<Allotment> allot(const std::vector<Contender>& contenders, const std::vector<bool>& active,
                             const SmLayout& layout = kH100) {
  return CardPlan(layout, contenders, kWindow).allot(active);
}

TEST(Plan, EqualsAreLeftAloneOnBothTiers) {
  for (const Contender& equal : {Contender{}, on_turns({})}) {
    EXPECT_THAT(allot({equal, equal}, {true, true}), testing::Each(Allotment{}));
  }
}

TEST(Plan, OnlyTheBorrowerIsPaced) {
  const std::vector contenders{requested(60, Priority::kLatency), requested(0, Priority::kBatch)};
  const std::vector<Allotment> lent = allot(contenders, {false, true});
  const std::vector<Allotment> recalled = allot(contenders, {true, true});
  EXPECT_EQ(lent[0], (Allotment{.requested_sms = 80}));
  EXPECT_EQ(recalled[0], lent[0]);
  EXPECT_EQ(std::pair(lent[1].fence, lent[1].window), std::pair(Fence{0}, kWindow));
  EXPECT_EQ(std::pair(recalled[1].fence, recalled[1].window), std::pair(lent[1].baseline, 2 * kWindow));
}

TEST(Plan, FixedFenceIsNotPaced) {
  const Allotment trainer = allot({requested(60, Priority::kLatency), limited(40)}, {false, true})[1];
  EXPECT_EQ(kH100.sms_in(trainer.fence), 52);
  EXPECT_EQ(trainer.window, 0ns);
}

TEST(Plan, LimitIsKeptByTimeWhereThereCanBeNoFence) {
  for (const SmLayout& layout : {kH100, SmLayout{.sms = 80}}) {
    EXPECT_EQ(allot({on_turns(limited(40))}, {true}, layout)[0],
              (Allotment{.limited_by_time = true, .window = kWindow}));
  }
}

TEST(Plan, TiersTakeTurnsOnlyWhileBothAreActive) {
  const std::vector contenders{requested(60), limited(20), on_turns({})};
  const std::vector<Allotment> fenced = allot(contenders, {true, true, false});
  EXPECT_TRUE(fenced[1].fence != 0 && !fenced[1].limited_by_time && !fenced[1].time_share);
  const std::vector<Allotment> in_turn = allot(contenders, {true, true, true});
  EXPECT_TRUE(in_turn[1].fence == 0 && in_turn[1].limited_by_time);
  EXPECT_GE(in_turn[0].time_share, Share::percent(60));
}

TEST(Plan, OlderGuestKeepsOneFenceAndCountsAsActive) {
  Contender older = limited(50);
  older.request = Share::percent(50);
  older.control = Control::kFixed;
  const std::vector<Allotment> allotments = allot({older, requested(0, Priority::kBatch)}, {false, true});
  EXPECT_EQ(kH100.sms_in(allotments[0].fence), 64);
  EXPECT_EQ(allotments[0].window, 0ns);
  EXPECT_EQ(kH100.sms_in(allotments[1].fence), 68);
}

TEST(Plan, OlderGuestBorrowsNothing) {
  EXPECT_EQ(allot({{.control = Control::kFixed}, requested(0, Priority::kBatch)}, {false, true})[1].fence, 0);
}

RC_GTEST_PROP(Plan, KeepsEveryLimitAndIsReadyForWhoeverWakes, ()) {
  const SmLayout layout = any_layout();
  std::vector<Contender> contenders = any_contenders();
  for (Contender& contender : contenders) {
    contender.control = *rc::gen::element(Control::kFences, Control::kFences, Control::kTurns, Control::kFixed);
  }
  std::vector<bool> active(contenders.size());
  for (const std::size_t i : any_company(contenders)) active[i] = true;
  const CardPlan plan(layout, contenders, kWindow);
  const std::vector<Allotment> allotments = plan.allot(active);
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    const Allotment& allotment = allotments[i];
    if (contenders[i].limit && !allotment.limited_by_time) {
      RC_ASSERT(allotment.fence != 0U && allotment.baseline != 0U);
      RC_ASSERT(layout.sms_in(allotment.fence) <= round_to_sms(*contenders[i].limit, layout) ||
                layout.sms_in(allotment.fence) == 8);
    }
    if (allotment.time_share || allotment.limited_by_time) RC_ASSERT(allotment.window > 0ns);
    std::vector<bool> awake = active;
    awake[i] = true;
    RC_ASSERT(plan.allot(awake)[i] == allotment);
  }
}

class LingerTest : public testing::Test {
 protected:
  // Works for a moment, then pauses, and returns whether it still counts as active at the end.
  bool lasts_through(Duration pause, bool patient = true) {
    linger_.observe(true, patient, now_);
    linger_.observe(false, patient, now_ += 2ms);
    return linger_.observe(false, patient, now_ += pause);
  }

  Linger linger_;
  Clock::time_point now_;
};

TEST_F(LingerTest, PeriodicJobKeepsItsSmsFromItsSecondPause) {
  EXPECT_FALSE(lasts_through(8ms));
  for (const Duration pause : {8ms, 7ms, 12ms, 8ms}) EXPECT_TRUE(lasts_through(pause));
  EXPECT_FALSE(lasts_through(50ms));
  EXPECT_FALSE(lasts_through(2ms));
}

TEST_F(LingerTest, OthersLendAtOnce) {
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(lasts_through(8ms, false));
  EXPECT_EQ(linger_.deadline(), std::nullopt);
}

}  // namespace
}  // namespace tranche::policy
