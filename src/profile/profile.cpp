#include "profile/profile.h"

#include <algorithm>

#include "base/text.h"
#include "policy/mig/sharing.h"
#include "policy/sizing/margins.h"
#include "profile/sizes.h"

namespace tranche::profile {
namespace {

// Over the rounds in which it is known.
template <typename Value>
std::optional<double> median(const std::vector<Round>& rounds, Value value) {
  std::vector<double> known;
  for (const Round& round : rounds) {
    if (const std::optional<double> each = value(round)) known.push_back(*each);
  }
  if (known.empty()) return std::nullopt;
  std::ranges::sort(known);
  return (known[known.size() / 2] + known[(known.size() - 1) / 2]) / 2;
}

}  // namespace

void summarise(const Plan& plan, const std::vector<Round>& rounds, Profile& profile) {
  profile.rounds = rounds.size();
  profile.full_pace = *median(rounds, [](const Round& round) { return round.readings.back().pace; });
  double widest = std::ranges::max(rounds, {}, &Round::drift).drift;
  for (std::size_t size = 0; size < plan.sizes.size(); ++size) {
    const unsigned sms = rounds.back().readings[size].sms;
    if (size > 0 && sms <= profile.curve.points.back().sms) continue;  // two sizes came to the same fence
    profile.curve.points.push_back({sms, *median(rounds, [&](const Round& round) { return round.speed(size); }),
                                    median(rounds, [&](const Round& round) { return round.readings[size].dram; })});
    if (rounds.size() > 1) widest = std::max(widest, profile.spreads.emplace_back(spread(rounds, size)));
  }
  if (widest > plan.widest_gap()) {
    profile.notes.push_back(
        text("its pace at one size varied by {:.0f}%, so the curve is rough; try a longer --dwell", 100 * widest));
  }
  if (rounds.size() < plan.rounds) {
    profile.notes.push_back(text("it ended after {} of {} rounds", rounds.size(), plan.rounds));
  }
}

std::uint64_t memory_to_ask(std::uint64_t peak_bytes, const policy::mig::CardType& card) {
  const std::uint64_t room = down_to_mib(policy::mig::room_for_limits(card.usable_bytes, 1));
  return std::min(policy::sizing::memory_for(peak_bytes), std::max(room, peak_bytes));
}

std::vector<Estimate> estimate_instances(const Profile& profile) {
  const policy::mig::CardType& card = *profile.card;
  std::vector<Estimate> estimates;
  for (const model::MigProfile& each : card.profiles) {
    if (!each.is_plain()) continue;
    Estimate estimate{.profile = &each, .on_fence = profile.curve.speed(each.sms)};
    estimate.fits = memory_to_ask(*profile.peak_bytes, card) <= policy::mig::room_for_limits(each.usable_bytes, 1);
    if (profile.curve.dram(each.sms)) {
      estimate.corrected = profile.curve.speed_within(each.sms, policy::mig::bandwidth_of(card, each));
    }
    estimates.push_back(estimate);
  }
  return estimates;
}

Smallest smallest_keeping(const Profile& profile, Share keep) {
  Smallest smallest{.sms = profile.card->sms, .memory_bytes = memory_to_ask(*profile.peak_bytes, *profile.card)};
  for (const policy::mig::CurvePoint& point : profile.curve.points) {
    if (point.speed >= fraction(keep)) smallest.sms = std::min(smallest.sms, point.sms);
  }
  smallest.compute = limit_for(smallest.sms, profile.card->sms);
  for (const Estimate& estimate : estimate_instances(profile)) {
    if (!estimate.fits || estimate.corrected.value_or(estimate.on_fence) < fraction(keep)) continue;
    smallest.instance = estimate;
    break;
  }
  return smallest;
}

}  // namespace tranche::profile
