#include "profile/sweep.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "profile/trace.h"

namespace tranche::profile {
namespace {

constexpr double kLongestMemory = 256;
constexpr double kLeastSettling = 0.1;  // for the work in flight to leave the old fence
constexpr double kLeastPause = 1;
constexpr unsigned kMostRoundsDropped = 2;
constexpr unsigned kPausesInAPattern = 3;

class Sweeper {
 public:
  Sweeper(Rig& rig, const Plan& plan) : rig_(rig), plan_(plan), sms_(plan.sizes.back()), granted_sms_(sms_) {}

  std::vector<Round> run() {
    std::vector<Round> rounds;
    std::optional<Reading> whole;
    for (unsigned dropped = 0; !ended_ && needs_more(rounds);) {
      if (!whole) {
        if (await_steady_pace()) whole = measure(plan_.sizes.back());
        continue;
      }
      std::optional<Round> round = go_round(whole);
      if (!round) continue;
      pauses_ = 0;
      // What looked steady was a phase, such as the loading of a model.
      if (round->drift > plan_.widest_gap() && dropped++ < kMostRoundsDropped) {
        whole.reset();
      } else {
        rounds.push_back(std::move(*round));
      }
    }
    return rounds;
  }

 private:
  bool needs_more(const std::vector<Round>& rounds) const {
    if (rounds.size() != plan_.rounds) return rounds.size() < plan_.rounds;
    for (std::size_t size = 0; size < plan_.sizes.size(); ++size) {
      if (spread(rounds, size) > plan_.widest_gap()) return true;
    }
    return false;
  }

  bool advance() {
    const std::optional<Rig::Moment> moment = ended_ ? std::nullopt : rig_.next();
    ended_ = !moment;
    if (ended_) return false;
    if (moment->launches != now_.launches) launched_at_ = moment->at;
    if (moment->at - launched_at_ > kLeastPause) idle_at_ = moment->at;
    now_ = *moment;
    trace_.add(now_.at, now_.launches);
    return true;
  }

  bool move_to(unsigned sms) {
    if (std::exchange(sms_, sms) == sms) return false;
    granted_sms_ = rig_.fence(sms);
    return true;
  }

  // Pauses that keep breaking rounds off are a part of its work, as between short epochs. While they go on, every
  // measurement has several of them in it.
  void note_pause() {
    const double since_last = now_.at - std::exchange(paused_at_, now_.at);
    if (++pauses_ >= kPausesInAPattern) least_span_ = std::min(4 * since_last, kLongestMemory / 2);
  }

  // The longer a program works without settling, the less is asked of it.
  bool await_steady_pace() {
    move_to(plan_.sizes.back());
    // The end of a pause at the edge of a steady stretch would pass for a long step, and hide later pauses.
    for (const std::uint64_t before = now_.launches; now_.launches == before;) {
      if (!advance()) return false;
    }
    trace_ = {};
    for (double worked = 0;;) {
      const Rig::Moment from = now_;
      do {
        if (!advance()) return false;
      } while (now_.at < from.at + plan_.dwell / 4);
      if (now_.launches == from.launches) continue;
      worked += plan_.dwell / 4;
      const double tolerance = plan_.tolerance * std::clamp(worked / (16 * plan_.dwell), 1.0, 4.0);
      trace_.forget_before(now_.at - kLongestMemory);
      for (int dwells = 2; dwells * plan_.dwell <= now_.at - trace_.begin(); dwells *= 2) {
        const double length = dwells * plan_.dwell;
        if (length < least_span_ / 2) continue;
        const std::optional<double> span = trace_.steady_span(length, tolerance);
        if (!span) continue;
        if (idle_at_ < now_.at - length / 2) least_span_ = 0;  // they were only a part of its start
        span_ = std::max(*span, least_span_);
        launches_in_span_ = span_ * trace_.pace(now_.at - length, now_.at);
        return true;
      }
    }
  }

  // Until both have passed. False if the program pauses or ends.
  bool watch(double seconds, double launches) {
    const double pause = std::max(kLeastPause, 2 * span_ * plan_.sizes.back() / sms_);
    if (!advance()) return false;
    const Rig::Moment from = now_;
    while (now_.at < from.at + seconds || static_cast<double>(now_.launches - from.launches) < launches) {
      if (!advance()) return false;
      if (now_.at - std::max(launched_at_, from.at) <= pause) continue;
      note_pause();
      return false;
    }
    return true;
  }

  // A slower size is watched for longer, so that each sees as many of the program's steps.
  std::optional<Reading> measure(unsigned sms) {
    if (move_to(sms) && !watch(std::max(kLeastSettling, plan_.dwell / 4), launches_in_span_ / 2)) return std::nullopt;
    rig_.dram();
    const double from = now_.at;
    if (!watch(plan_.dwell, launches_in_span_)) return std::nullopt;
    const Reading reading{trace_.pace(from, now_.at), rig_.dram(), granted_sms_};
    trace_.forget_before(now_.at);
    return reading.pace > 0 ? std::optional(reading) : std::nullopt;
  }

  // `whole` is the latest reading on the whole card, before and afterwards. A round that breaks off leaves none.
  std::optional<Round> go_round(std::optional<Reading>& whole) {
    const Reading before = *std::exchange(whole, std::nullopt);
    Round round{std::vector<Reading>(plan_.sizes.size())};
    for (std::size_t size = plan_.sizes.size() - 1; size-- > 0;) {
      const std::optional<Reading> reading = measure(plan_.sizes[size]);
      if (!reading) return std::nullopt;
      round.readings[size] = *reading;
    }
    whole = measure(plan_.sizes.back());
    if (!whole) return std::nullopt;
    Reading& mean = round.readings.back();
    mean.sms = whole->sms;
    mean.pace = (before.pace + whole->pace) / 2;
    if (before.dram && whole->dram) mean.dram = (*before.dram + *whole->dram) / 2;
    round.drift = std::abs(before.pace - whole->pace) / mean.pace;
    return round;
  }

  Rig& rig_;
  const Plan& plan_;
  unsigned sms_;
  unsigned granted_sms_;
  Trace trace_;
  Rig::Moment now_;
  double launched_at_ = 0;
  double idle_at_ = 0;
  bool ended_ = false;
  double span_ = 0;  // the shortest that shows the pace on the whole card
  double launches_in_span_ = 0;
  unsigned pauses_ = 0;  // since the last whole round
  double paused_at_ = 0;
  double least_span_ = 0;
};

}  // namespace

double spread(const std::vector<Round>& rounds, std::size_t size) {
  const auto [slowest, fastest] =
      std::ranges::minmax_element(rounds, {}, [&](const Round& round) { return round.speed(size); });
  return 1 - slowest->speed(size) / fastest->speed(size);
}

std::vector<Round> sweep(Rig& rig, const Plan& plan) { return Sweeper(rig, plan).run(); }

}  // namespace tranche::profile
