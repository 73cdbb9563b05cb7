// When the daemon takes a partition for idle, and how long it leaves one alone.
#include "control/suspension.h"
#include "control/vigil.h"
#include "host/partition_directory.h"
#include "support.h"

namespace tranche::control {
namespace {

constexpr Clock::time_point kBoot{1h};

TEST(Vigil, AHealthChecksWorkIsNoUseEvenOnceTheNextCheckHasBegun) {
  Vigil vigil;
  vigil.restart(kBoot);
  for (Duration check = 5s; check <= 20s; check += 5s) {
    vigil.note({.worked_at = kBoot + check - 5s}, kBoot + check);
    vigil.note({.worked_at = kBoot + check, .for_health_check = true}, kBoot + check + 200ms);
  }
  EXPECT_EQ(vigil.idle_since(kBoot + 21s), kBoot);
  vigil.note({.worked_at = kBoot + 22s}, kBoot + 22s);
  EXPECT_EQ(vigil.idle_since(kBoot + 24s), kBoot + 22s);
}

TEST(Vigil, ABorrowerStaysAwayForLongerEachTimeThatItIsRecalledSoonAfterItsReturn) {
  Vigil vigil;
  Clock::time_point now = kBoot;
  const auto seconds_away_after = [&](Duration awake_for) {
    const Clock::time_point woke = now += 1s;
    // The first suspend is called off, and begun again.
    for (int attempt = 0; attempt < 2; ++attempt) vigil.note_recall(woke, now = woke + awake_for);
    int seconds = 0;
    for (; vigil.stays_away(now); now += 1s) ++seconds;
    return seconds;
  };
  for (const int seconds : {0, 1, 2, 4, 8, 16, 16}) EXPECT_EQ(seconds_away_after(1s), seconds);
  EXPECT_EQ(seconds_away_after(1min), 0);
}

TEST(Suspension, TheRestDoublesWithEachFailureInARow) {
  const Scratch scratch;
  host::PartitionDirectory::create(scratch / "job", partition_of(kGiB));
  host::PartitionDirectory directory(scratch / "job", 0);
  Suspension suspension(directory.swap());
  const Suspension::Host full{.has_requests = [] { return false; },
                              .why_no_room = [](std::uint64_t) { return "the host is full"; },
                              .record = [](model::Severity, const std::string&, const std::string&) {}};
  EXPECT_TRUE(suspension.has_rested(1h, 5h, Clock::now()));
  for (const Duration rest : {1h, 2h, 4h, 5h}) {
    suspension.doze(wire::SwapCause::kRoom, "for another");
    suspension.tend(full);
    EXPECT_FALSE(suspension.has_rested(1h, 5h, Clock::now() + rest - 30min));
    EXPECT_TRUE(suspension.has_rested(1h, 5h, Clock::now() + rest));
  }
}

TEST(Suspension, AResumeThatOverrulesASuspendBeforeAnythingHasMovedIsAnsweredAtOnce) {
  const Scratch scratch;
  host::PartitionDirectory::create(scratch / "job", partition_of(kGiB));
  host::PartitionDirectory directory(scratch / "job", 0);
  Suspension suspension(directory.swap());
  const auto answer = [](const Suspension::Outcome& outcome) -> std::string {
    return outcome.wait_for(0s) == std::future_status::ready ? outcome.get() : "no answer";
  };

  const Suspension::Outcome overruled = suspension.suspend();
  EXPECT_EQ(answer(suspension.resume()), "");
  EXPECT_EQ(answer(overruled), "it was resumed meanwhile");

  suspension.doze(wire::SwapCause::kIdle, "after a while");
  EXPECT_EQ(answer(suspension.resume()), "");
  EXPECT_TRUE(suspension.awake());
}

}  // namespace
}  // namespace tranche::control
