#include "profile/sweep.h"

#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "profile/profile.h"
#include "profile/sizes.h"

namespace tranche::profile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr model::SmLayout kHopper{.sms = 132, .group_size = 8, .groups = 15, .leftover = 12};

double true_speed(unsigned sms) { return std::min(1.0, sms / 64.0); }

// It launches each step's work in one burst, and the step then takes its time on the fence that it began on.
struct Program : Rig {
  double step_seconds = 0.01;
  double ends_at = 1000;
  std::function<double(double at)> slowdown = [](double) { return 1; };
  std::function<unsigned(unsigned sms)> granted = std::identity();
  std::optional<double> dram_at_full_speed;

  unsigned sms = 132;
  Moment now;
  double busy_until = 0;

  std::optional<Moment> next() override {
    now.at += 0.002;
    for (; busy_until <= now.at; now.launches += 100) busy_until += step_seconds * slowdown(now.at) / true_speed(sms);
    return now.at < ends_at ? std::optional(now) : std::nullopt;
  }
  unsigned fence(unsigned size) override { return sms = granted(size); }
  std::optional<double> dram() override {
    return dram_at_full_speed ? std::optional(*dram_at_full_speed * true_speed(sms)) : std::nullopt;
  }
};

Profile profile_of(Program& program) {
  const Plan plan{.sizes = {16, 32, 64, 132}};
  Profile profile{.card = policy::mig::known_card("h100"), .peak_bytes = kGiB};
  if (const std::vector<Round> rounds = sweep(program, plan); !rounds.empty()) summarise(plan, rounds, profile);
  return profile;
}

void expect_the_true_curve(const Profile& profile) {
  ASSERT_EQ(profile.curve.points.size(), 4);
  for (const auto& point : profile.curve.points) EXPECT_NEAR(point.speed / true_speed(point.sms), 1, 0.03) << point.sms;
}

TEST(Sweep, FindsTheCurveHoweverLongAStepIs) {
  for (const double seconds : {0.003, 0.07, 0.25, 0.9}) {
    SCOPED_TRACE(seconds);
    Program program;
    program.step_seconds = seconds;
    const Profile profile = profile_of(program);
    expect_the_true_curve(profile);
    EXPECT_NEAR(profile.full_pace * seconds, 100, 3);
    EXPECT_THAT(profile.notes, IsEmpty());
    EXPECT_EQ(program.sms, 132);
  }
}

TEST(Sweep, DropsARoundThatBeganInASteadyWarmUp) {
  Program program;
  program.slowdown = [](double at) { return at < 3 ? 0.3 : 1; };
  const Profile profile = profile_of(program);
  expect_the_true_curve(profile);
  EXPECT_THAT(profile.notes, IsEmpty());
}

TEST(Sweep, DoesNotTakeAPauseForSlowness) {
  Program program;
  bool paused = false;
  program.slowdown = [&](double) { return program.sms == 32 && !std::exchange(paused, true) ? 200 : 1; };
  const Profile profile = profile_of(program);
  expect_the_true_curve(profile);
  EXPECT_EQ(profile.rounds, 2);
}

TEST(Sweep, PausesThatComeSoonerThanARoundEndsArePartOfTheWork) {
  for (const double pause_seconds : {1.2, 2.0, 5.0}) {
    SCOPED_TRACE(pause_seconds);
    constexpr int kStepsInAnEpoch = 150;
    Program program;
    program.ends_at = 2000;
    int steps = 0;
    program.slowdown = [&](double) {
      return ++steps % kStepsInAnEpoch == 0 ? 100 * pause_seconds * true_speed(program.sms) : 1;
    };
    const Profile profile = profile_of(program);
    ASSERT_EQ(profile.curve.points.size(), 4);
    const auto epoch_seconds = [&](unsigned sms) {
      return pause_seconds + (kStepsInAnEpoch - 1) * 0.01 / true_speed(sms);
    };
    for (const auto& point : profile.curve.points)
      EXPECT_NEAR(point.speed * epoch_seconds(point.sms) / epoch_seconds(132), 1, 0.06) << point.sms;
  }
}

TEST(Sweep, PausesWhileItStartsDoNotLengthenTheMeasurements) {
  Program program;
  int steps = 0;
  program.slowdown = [&](double) { return ++steps % 150 == 0 && steps <= 450 ? 500 * true_speed(program.sms) : 1; };
  expect_the_true_curve(profile_of(program));
  EXPECT_LT(program.now.at, 60);
}

TEST(Sweep, APointIsOfTheSizeThatWasGranted) {
  Program program;
  program.granted = [](unsigned sms) { return sms == 64 ? 60 : sms == 32 ? 16 : sms; };
  const Profile profile = profile_of(program);
  std::vector<unsigned> sizes;
  for (const auto& point : profile.curve.points) sizes.push_back(point.sms);
  EXPECT_THAT(sizes, ElementsAre(16, 60, 132));
  EXPECT_NEAR(profile.curve.speed(60), true_speed(60), 0.02);
  EXPECT_EQ(profile.spreads.size(), 3);
}

TEST(Sweep, AThirdRoundOutvotesADisturbedOne) {
  Program program;
  program.slowdown = [&](double at) { return program.sms == 32 && at < 4 ? 2 : 1; };
  const Profile profile = profile_of(program);
  expect_the_true_curve(profile);
  EXPECT_EQ(profile.rounds, 3);
  EXPECT_THAT(profile.notes, ElementsAre(HasSubstr("varied by 50%")));
}

TEST(Sweep, KeepsTheRoundsThatAShortProgramFinished) {
  Program shorter;
  shorter.ends_at = 3;
  EXPECT_EQ(profile_of(shorter).rounds, 0);
  Program longer;
  longer.ends_at = 5;
  const Profile profile = profile_of(longer);
  expect_the_true_curve(profile);
  EXPECT_THAT(profile.notes, ElementsAre("it ended after 1 of 2 rounds"));
}

TEST(Profile, AnInstanceIsSlowerThanItsFenceOnlyIfBandwidthRunsOut) {
  Program hungry;
  hungry.dram_at_full_speed = 0.9;
  const Profile streaming = profile_of(hungry);
  const Estimate half = estimate_instances(streaming).at(4);
  EXPECT_EQ(half.profile->name, "4g.40gb");
  EXPECT_NEAR(half.on_fence, 1, 0.02);
  EXPECT_NEAR(half.corrected.value_or(0), 0.5, 0.02);
  EXPECT_EQ(smallest_keeping(streaming, Share::percent(90)).sms, 64);
  EXPECT_EQ(smallest_keeping(streaming, Share::percent(90)).instance.value().profile->name, "7g.80gb");

  Program modest;
  modest.dram_at_full_speed = 0.2;
  const Profile computing = profile_of(modest);
  EXPECT_EQ(smallest_keeping(computing, Share::percent(90)).instance.value().profile->name, "3g.40gb");
}

TEST(Profile, UnknownDramUseLeavesTheCorrectionUnknown) {
  Program program;
  const Profile profile = profile_of(program);
  EXPECT_EQ(estimate_instances(profile).at(0).corrected, std::nullopt);
}

TEST(Profile, TheSmallestInstanceHoldsThePeakWithItsMargin) {
  Program program;
  Profile profile = profile_of(program);
  EXPECT_EQ(smallest_keeping(profile, Share::percent(20)).instance.value().profile->name, "1g.10gb");
  profile.peak_bytes = 9 * kGiB;
  EXPECT_EQ(smallest_keeping(profile, Share::percent(20)).instance.value().profile->name, "1g.20gb");
}

TEST(Sizes, AreTheFencesNearestToTheMigProfiles) {
  EXPECT_THAT(usual_sizes(kHopper, policy::mig::known_card("h200")->profiles),
              ElementsAre(16, 24, 32, 60, 64, 96, 132));
  EXPECT_THAT(usual_sizes({108, 8, 13, 4}, policy::mig::known_card("a100-40")->profiles),
              ElementsAre(12, 28, 40, 56, 80, 108));
  EXPECT_THAT(usual_sizes({58, 8, 7, 2}, {}), ElementsAre(8, 16, 26, 40, 58));
}

}  // namespace
}  // namespace tranche::profile
