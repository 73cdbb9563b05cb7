#include "host/auditor.h"

#include "host/watchdog.h"
#include "support.h"

namespace tranche::host {
namespace {

// It has 1 GiB on the card, and is allowed 2.
class AuditorTest : public testing::Test {
 protected:
  AuditorTest() { auditor_.note_allowance(2 * kGiB, {.used_bytes = kGiB}); }

  Charges believed_after(Duration span, const Charges& claimed) {
    for (const Clock::time_point end = now_ + span; now_ <= end; now_ += 200ms)
      auditor_.review(claimed, evidence_, moving_, now_);
    return auditor_.believed(claimed, bounds_);
  }

  Auditor auditor_;
  std::optional<Evidence> evidence_ = Evidence{kGiB, kGiB + 80 * kMiB, 1};
  Bounds bounds_{.request_bytes = kGiB, .limit_bytes = 60 * kGiB};
  bool moving_ = false;
  Clock::time_point now_;
};

TEST_F(AuditorTest, AChargeWithinTheAllowanceCountsAtOnceAndUntilItsMemoryHasLongFailedToShow) {
  EXPECT_EQ(believed_after(kUnseenFor - 1s, {.used_bytes = 2 * kGiB}).used_bytes, 2 * kGiB);
  EXPECT_EQ(believed_after(1s, {.used_bytes = 2 * kGiB}).used_bytes, kGiB);
  evidence_ = {2 * kGiB, 2 * kGiB, 1};
  EXPECT_EQ(believed_after(0s, {.used_bytes = 2 * kGiB}).used_bytes, 2 * kGiB);
}

TEST_F(AuditorTest, AChargeBeyondTheAllowanceCountsOnlyIfTheCardHasIt) {
  const Charges believed = believed_after(0s, {.used_bytes = 50 * kGiB, .managed_bytes = 50 * kGiB});
  EXPECT_EQ(std::pair(believed.used_bytes, believed.managed_bytes), std::pair(kGiB, std::uint64_t{0}));
  evidence_ = {3 * kGiB, 3 * kGiB + kMiB, 1};
  EXPECT_EQ(believed_after(0s, {.used_bytes = 3 * kGiB + kMiB}).used_bytes, 3 * kGiB + kMiB);
}

TEST_F(AuditorTest, MemoryThatTheLedgerHidesCountsSoon) {
  EXPECT_EQ(believed_after(0s, {}).used_bytes, 0);
  EXPECT_EQ(believed_after(kTolerated, {}).used_bytes, kGiB);
  EXPECT_EQ(believed_after(0s, {.used_bytes = kGiB, .managed_bytes = kGiB}).managed_bytes, 0);
}

TEST_F(AuditorTest, WhatNvmlCannotShowIsNotHeldAgainstIt) {
  EXPECT_EQ(believed_after(1min, {.used_bytes = 2 * kGiB, .managed_bytes = kGiB}).used_bytes, 2 * kGiB);
  evidence_ = {0, 2 * kGiB, 0};  // its processes are in another PID namespace
  EXPECT_EQ(believed_after(1min, {.used_bytes = 2 * kGiB}).used_bytes, 2 * kGiB);
  evidence_.reset();
  EXPECT_EQ(believed_after(1min, {.used_bytes = 2 * kGiB}).used_bytes, 2 * kGiB);
}

TEST_F(AuditorTest, OnlyASuspendMovesMemory) {
  const Charges claimed{.moved_bytes = kGiB};
  EXPECT_EQ(believed_after(0s, claimed).moved_bytes, 0);
  moving_ = bounds_.may_have_moved = true;
  const Charges believed = believed_after(1min, claimed);
  EXPECT_EQ(std::pair(believed.moved_bytes, believed.used_bytes), std::pair(kGiB, std::uint64_t{0}));
}

TEST_F(AuditorTest, AGrantIsWithinTheAllowanceAndLapses) {
  const Charges claimed{.used_bytes = kGiB, .granted_bytes = 50 * kGiB};
  EXPECT_EQ(believed_after(0s, claimed).granted_bytes, kGiB);
  EXPECT_EQ(believed_after(kUnseenFor, claimed).granted_bytes, 0);
}

TEST_F(AuditorTest, NothingOfADamagedLedgerIsBelieved) {
  bounds_.damaged = true;
  EXPECT_EQ(believed_after(0s, {.used_bytes = 2 * kGiB}).used_bytes, kGiB);
}

}  // namespace
}  // namespace tranche::host
