#include "host/watchdog.h"

#include "support.h"

namespace tranche::host {
namespace {

Presence attached(pid_t pid, std::uint64_t bytes) {
  return {.process = {{pid, 1}, 1, "python"}, .use = {pid, bytes, true, true}, .attached = true};
}

class WatchdogTest : public testing::Test {
 protected:
  // One round, 200 ms after the last. Each finding is given as its reason and its culprit's PID.
  std::vector<std::string> round(const std::vector<Presence>& presences) {
    std::vector<std::string> findings;
    for (const Finding& finding : watchdog_.review(status_, presences, now_ += 200ms)) {
      findings.push_back(text("{} {}", finding.reason, finding.culprit.value_or(ProcessId{}).pid));
    }
    return findings;
  }

  void expect_quiet(int rounds, const std::vector<Presence>& presences) {
    for (int i = 0; i < rounds; ++i) EXPECT_THAT(round(presences), IsEmpty()) << "in round " << i;
  }

 private:
  model::PartitionStatus status_{.gpus = {{.memory_limit_bytes = 2 * kGiB}}, .isolation = model::Isolation::kMps};
  Watchdog watchdog_;
  Clock::time_point now_;
};

TEST_F(WatchdogTest, ProcessWithNoSlotIsCondemnedOnceInItsSecondRoundRunning) {
  Presence stray = attached(7, kGiB);
  stray.attached = false;
  expect_quiet(1, {stray});
  expect_quiet(1, {attached(7, kGiB)});
  expect_quiet(1, {stray});
  EXPECT_THAT(round({stray}), ElementsAre("Bypass 7"));
  expect_quiet(10, {stray});
}

TEST(WatchdogSight, PartitionThatNvmlNeverShowsIsReportedOnce) {
  Watchdog watchdog;
  const Clock::time_point start;
  EXPECT_FALSE(watchdog.review_sight(false, {}, start));
  EXPECT_FALSE(watchdog.review_sight(true, {}, start + 10s));
  EXPECT_FALSE(watchdog.review_sight(true, {attached(7, kGiB)}, start + 20s));
  EXPECT_FALSE(watchdog.review_sight(true, {}, start + 30s));
  EXPECT_EQ(watchdog.review_sight(true, {}, start + 40s).value_or(Finding{}).reason, "Unwatched");
  EXPECT_FALSE(watchdog.review_sight(true, {}, start + 50s));
}

TEST_F(WatchdogTest, ExitingProcessThatHasLetGoOfItsSlotIsLeftAlone) {
  Presence leaving = attached(7, 2 * kGiB);
  leaving.attached = false;
  leaving.process.exiting = true;
  expect_quiet(10, {leaving, attached(8, 2 * kGiB)});
}

TEST_F(WatchdogTest, OnlyAContextOnAnotherGpuCounts) {
  Presence elsewhere = attached(7, 0);
  elsewhere.gpu = 1;
  elsewhere.use.has_context = false;
  expect_quiet(3, {elsewhere});
  elsewhere.use.has_context = true;
  expect_quiet(1, {elsewhere});
  EXPECT_THAT(round({elsewhere}), ElementsAre("WrongGpu 7"));
}

TEST_F(WatchdogTest, ProcessOutsideMpsIsReportedAndNotStopped) {
  Presence apart = attached(7, kGiB);
  apart.use.mps_client = false;
  expect_quiet(1, {apart});
  EXPECT_THAT(round({apart}), ElementsAre("MpsNotAttached 0"));
  expect_quiet(3, {apart});
}

TEST_F(WatchdogTest, ExcessMustLastASecondAndCostsOnlyTheLargestProcess) {
  const std::vector tolerated{attached(7, kGiB), attached(8, kGiB + kToleranceBytes)};
  const std::vector excessive{attached(7, kGiB), attached(8, kGiB + kToleranceBytes + 1)};
  expect_quiet(4, excessive);
  expect_quiet(10, tolerated);
  expect_quiet(5, excessive);
  EXPECT_THAT(round(excessive), ElementsAre("OverLimit 8"));
  expect_quiet(10, excessive);
}

}  // namespace
}  // namespace tranche::host
