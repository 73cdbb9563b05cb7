#include "policy/compute/turns.h"

#include <algorithm>
#include <cmath>
#include <list>

#include "contenders.h"
#include "policy/compute/time_shares.h"

namespace tranche::policy {
namespace {

std::vector<unsigned> points_of(const std::vector<Contender>& contenders, const Company& active) {
  std::vector<unsigned> points;
  for (const Share share : divide_time(contenders, active)) points.push_back(share.basis_points);
  return points;
}

TEST(TimeShares, RequestsThenPriorityThenWeight) {
  EXPECT_THAT(points_of({requested(25), requested(75)}, {0, 1}), ElementsAre(2500, 7500));
  EXPECT_THAT(points_of({requested(25), requested(75)}, {0}), ElementsAre(10000, 0));
  EXPECT_THAT(points_of({{.weight = 3}, {}}, {0, 1}), ElementsAre(7500, 2500));
  EXPECT_THAT(points_of({limited(10), {}, {}}, {0, 1, 2}), ElementsAre(1000, 4500, 4500));
  EXPECT_THAT(points_of({requested(60, Priority::kLatency), requested(0, Priority::kBatch)}, {0, 1}),
              ElementsAre(9375, 625));
}

RC_GTEST_PROP(TimeShares, LieBetweenRequestAndLimitAndWasteNothing, ()) {
  const std::vector<Contender> contenders = any_contenders();
  const Company active = any_company(contenders);
  const std::vector<Share> shares = divide_time(contenders, active);
  Share total;
  Share requests;
  bool all_at_their_limits = true;
  for (const std::size_t i : active) {
    const Share limit = contenders[i].limit.value_or(kWholeShare);
    RC_ASSERT(shares[i] > Share{} && shares[i] >= contenders[i].request && shares[i] <= limit);
    total += shares[i];
    requests += contenders[i].request;
    all_at_their_limits = all_at_their_limits && shares[i] == limit;
    for (const std::size_t low : active) {
      const bool borrows = shares[low] > std::max(contenders[low].request, kTimeForTheRest);
      if (borrows && contenders[low].priority > contenders[i].priority) RC_ASSERT(shares[i] == limit);
    }
  }
  RC_ASSERT(total <= std::max(kWholeShare, requests + kTimeForTheRest));
  RC_ASSERT(total >= kWholeShare - Share{7} || all_at_their_limits);
}

// Cards that time-slice evenly between whoever has work, and tenants that launch the next kernel when they may.
class Machine {
 public:
  struct Tenant {
    TurnTaker turn;
    Nanos kernel = 100us;
    Nanos left{};
    Nanos done{};
    Nanos waited{};
    Nanos longest_wait{};
  };

  Tenant& add(Share share, Priority priority = Priority::kStandard, std::vector<unsigned> gpus = {0}) {
    tenants_.push_back({{.gpus = std::move(gpus), .share = share, .priority = priority, .active = true}});
    takers_.push_back(&tenants_.back().turn);
    return tenants_.back();
  }

  void run(Nanos span) {
    for (Nanos time{}; time < span; time += kTick) {
      choose_turns(takers_);
      for (Nanos step{}; step < kTick; step += kStep) advance();
      reckon(takers_, kTick);
      for (TurnTaker* taker : takers_) taker->used = {};
    }
  }

 private:
  static constexpr Nanos kTick = 2ms;
  static constexpr Nanos kStep = 500us;

  void advance() {
    std::array<int, 2> busy{};
    for (Tenant& tenant : tenants_) {
      if (tenant.left <= 0ns && tenant.turn.active && !tenant.turn.waits) tenant.left = tenant.kernel;
      for (const unsigned gpu : tenant.turn.gpus) busy.at(gpu) += tenant.left > 0ns ? 1 : 0;
    }
    for (Tenant& tenant : tenants_) {
      tenant.waited = tenant.left > 0ns || !tenant.turn.active ? 0ns : tenant.waited + kStep;
      tenant.longest_wait = std::max(tenant.longest_wait, tenant.waited);
      if (tenant.left <= 0ns) continue;
      int rivals = 1;
      for (const unsigned gpu : tenant.turn.gpus) rivals = std::max(rivals, busy.at(gpu));
      tenant.turn.used += kStep;
      tenant.left -= kStep / rivals;
      tenant.done += kStep / rivals;
    }
  }

  std::list<Tenant> tenants_;
  std::vector<TurnTaker*> takers_;
};

double part_of(Nanos part, Nanos whole) { return part * 1.0 / whole; }

RC_GTEST_PROP(Turns, WorkFollowsTheSharesWhateverTheKernelsAndPriorities, ()) {
  const std::vector<Contender> contenders = any_contenders();
  const Company active = any_company(contenders);
  const std::vector<Share> shares = divide_time(contenders, active);
  Machine machine;
  std::vector<Machine::Tenant*> tenants;
  double total = 0;
  for (const std::size_t i : active) {
    tenants.push_back(&machine.add(shares[i], contenders[i].priority));
    tenants.back()->kernel = *rc::gen::element<Nanos>(100us, 3ms, 30ms);
    total += shares[i].basis_points;
  }
  machine.run(4s);
  for (const Machine::Tenant* tenant : tenants) {
    RC_ASSERT(std::abs(part_of(tenant->done, 4s) - tenant->turn.share.basis_points / total) < 0.03);
  }
}

TEST(Turns, BatchGetsATurnSeveralTimesASecond) {
  Machine machine;
  machine.add(Share{9375}, Priority::kLatency);
  const Machine::Tenant& batch = machine.add(Share{625}, Priority::kBatch);
  machine.run(5s);
  EXPECT_LT(batch.longest_wait, 400ms);
  EXPECT_NEAR(part_of(batch.done, 5s), 0.0625, 0.01);
}

TEST(Turns, LatencyCutsInWhenItWakesAndSavesNothingUpWhileIdle) {
  Machine machine;
  const Machine::Tenant& other = machine.add(Share::percent(50));
  Machine::Tenant& latency = machine.add(Share::percent(50), Priority::kLatency);
  latency.turn.active = false;
  machine.run(5s);
  latency.turn.active = true;
  machine.run(10ms);
  EXPECT_EQ(latency.done, 10ms);
  machine.run(1s);
  EXPECT_LT(other.longest_wait, 40ms);
}

TEST(Turns, PartitionOnTwoGpusHasItsTurnOnBothAtOnce) {
  Machine machine;
  const Machine::Tenant& both = machine.add(Share::percent(25), Priority::kStandard, {0, 1});
  const Machine::Tenant& left = machine.add(Share::percent(75), Priority::kStandard, {0});
  const Machine::Tenant& right = machine.add(Share::percent(75), Priority::kStandard, {1});
  machine.run(5s);
  EXPECT_NEAR(part_of(both.done, 5s), 0.25, 0.01);
  EXPECT_NEAR(part_of(left.done, 5s), 0.75, 0.01);
  EXPECT_NEAR(part_of(right.done, 5s), 0.75, 0.01);
}

}  // namespace
}  // namespace tranche::policy
