#include "policy/sizing/fleet.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "policy/card.h"
#include "policy/sizing/packing.h"

namespace tranche::policy::sizing {
namespace {

std::uint16_t part_of_card(double fraction) {
  constexpr double kRoundingError = 1e-3;
  return static_cast<std::uint16_t>(std::clamp<double>(std::ceil(fraction * kFullCard - kRoundingError), 0, kFullCard));
}

// The series of pods that have several GPUs at once. Those must stay apart, and on one node.
std::set<std::size_t> ranks_of(const Observations& fleet, const Advice& advice) {
  std::map<std::string_view, std::vector<std::size_t>> members;
  for (const std::size_t place : advice.series) {
    if (!fleet.series[place].member.empty()) members[fleet.series[place].member].push_back(place);
  }
  std::set<std::size_t> ranks;
  for (const auto& [member, places] : members) {
    for (const std::size_t a : places) {
      const auto beside = [&, &ours = fleet.series[a]](std::size_t b) {
        const Series& theirs = fleet.series[b];
        return a != b && (std::min(ours.to, theirs.to) - std::max(ours.from, theirs.from) > 1 || ours.to == theirs.to);
      };
      if (std::ranges::any_of(places, beside)) ranks.insert(a);
    }
  }
  return ranks;
}

// The step after each series' last. Where the next pod on its device begins in that last step, the step is that pod's.
std::vector<StepIndex> ends_of(const Observations& fleet) {
  std::set<std::tuple<std::size_t, std::string_view, StepIndex>> starts;
  for (const Series& series : fleet.series) starts.emplace(series.card, series.instance, series.from);
  std::vector<StepIndex> ends;
  ends.reserve(fleet.series.size());
  for (const Series& series : fleet.series) {
    const StepIndex last = series.to - 1;
    const bool hands_over =
        series.to < fleet.steps && last > series.from && starts.contains({series.card, series.instance, last});
    ends.push_back(hands_over ? last : series.to);
  }
  return ends;
}

struct Demand {
  std::vector<std::size_t> cards;
  std::vector<Load> loads;
  std::vector<Seat> seats;  // one for each load
};

void add_load(Demand& demand, const Observations& fleet, const CardModel* model, const Advice& advice,
              std::size_t place, StepIndex to, bool is_rank) {
  const Series& series = fleet.series[place];
  const double card_bytes = static_cast<double>(fleet.cards[series.card].memory_mib) * kMiB;
  const bool running = series.to == fleet.steps;
  // What wants all the memory that it sees keeps that.
  const auto bytes =
      advice.has(Caveat::kTakesAllMemory) || advice.has(Caveat::kRefused) ? advice.shown_bytes : advice.memory_bytes;
  const bool sized = bytes && advice.compute && card_bytes > 0;
  const bool isolated = advice.trust != model::Trust::kTrusted || !series.instance.empty();

  // Cards of one name can differ in memory, so the advised profile may be one that this card lacks.
  const bool gets_advised = sized && isolated && !is_rank && advice.profile != nullptr && model != nullptr;
  const MigProfile* profile = gets_advised ? model->profile(advice.profile->name) : nullptr;
  if (profile == nullptr && model != nullptr) profile = model->profile(series.profile);

  Load load{series.from, kFullCard, std::vector<std::uint16_t>(to - series.from, kFullCard), profile != nullptr};
  if (running && (!sized || is_rank || (!series.instance.empty() && profile == nullptr))) load.anchor = series.card;
  if (profile != nullptr) {
    load.memory = profile->memory_slices * (kFullCard / model->profiles.back().memory_slices);
    std::ranges::fill(load.compute, profile->compute_slices * (kFullCard / model->profiles.back().compute_slices));
  } else if (sized && !isolated && (running || !is_rank)) {
    load.memory = part_of_card(std::max(static_cast<double>(*bytes) / card_bytes, 1.0 / kMpsContexts));
    for (StepIndex step = series.from; step < to; ++step) {
      const float percent = series.compute.at(step);
      load.compute[step - series.from] = part_of_card((known(percent) ? percent : *advice.high_percent) / 100);
    }
  }
  demand.loads.push_back(std::move(load));
  demand.seats.push_back({place, profile});
}

// The cards to keep: the anchored ones, then the rest of the nodes that stay anyway, then whole nodes from the largest.
std::set<std::size_t> choose_cards(const Observations& fleet, const Demand& demand, const Packing& packing,
                                   std::set<std::string>& kept_nodes) {
  std::set<std::size_t> anchors, homes;
  for (const auto& loads : packing.cards) {
    if (const auto anchor = demand.loads[loads.front()].anchor) anchors.insert(*anchor);
    homes.insert(fleet.series[demand.seats[loads.front()].series].card);
  }
  std::map<std::string_view, std::pair<int, int>> sizes;  // a node's cards, and how many of them are homes
  for (const std::size_t card : demand.cards) {
    auto& [cards, at_home] = sizes[fleet.cards[card].node];
    ++cards;
    at_home += homes.contains(card) ? 1 : 0;
    if (anchors.contains(card)) kept_nodes.insert(fleet.cards[card].node);
  }
  std::vector<std::tuple<bool, bool, int, int, std::string_view, bool, std::string, std::size_t>> ranked;
  for (const std::size_t card : demand.cards) {
    const std::string& node = fleet.cards[card].node;
    ranked.emplace_back(!anchors.contains(card), !kept_nodes.contains(node), -sizes[node].first, -sizes[node].second,
                        node, !homes.contains(card), fleet.cards[card].name(), card);
  }
  std::sort(ranked.begin(), ranked.end());
  std::set<std::size_t> kept;
  for (std::size_t i = 0; i < packing.cards.size(); ++i) kept.insert(std::get<std::size_t>(ranked[i]));
  return kept;
}

// The first load of each planned card stays where it is, if that card is kept.
std::vector<PlannedCard> assign(const Observations& fleet, const Demand& demand, const Packing& packing,
                                std::set<std::size_t> vacant) {
  std::vector<PlannedCard> plan;
  std::vector<std::size_t> homeless;
  for (const auto& loads : packing.cards) {
    PlannedCard planned{fleet.series[demand.seats[loads.front()].series].card};
    for (const std::size_t load : loads) planned.seats.push_back(demand.seats[load]);
    if (vacant.erase(planned.card) == 0) homeless.push_back(plan.size());
    plan.push_back(std::move(planned));
  }
  for (const std::size_t place : homeless) plan[place].card = vacant.extract(vacant.begin()).value();
  std::ranges::sort(plan, {}, &PlannedCard::card);
  return plan;
}

void count_waste(FleetPlan& plan, const Observations& fleet, const Attribution& attribution, const Evidence& least) {
  double steps = 0, busy_steps = 0;
  for (const CardUse& use : attribution.cards) {
    steps += static_cast<double>(use.known_steps);
    busy_steps += use.busy_steps;
    if (!use.present || !least.is_in(fleet, use.known_steps)) continue;
    plan.idle_cards = plan.idle_cards.value_or(0) + 1 - use.busy_steps / static_cast<double>(use.known_steps);
  }
  const double hours_in_step = fleet.seconds_in(1) / 3600;
  plan.gpu_hours = steps * hours_in_step;
  plan.wasted_gpu_hours = (steps - busy_steps) * hours_in_step;
  if (steps > 0) plan.mean_percent = 100 * busy_steps / steps;
}

}  // namespace

std::size_t FleetPlan::total(std::size_t Pool::*count) const {
  std::size_t sum = 0;
  for (const Pool& pool : pools) sum += pool.*count;
  return sum;
}

FleetPlan plan_fleet(const Observations& fleet, const Attribution& attribution, const std::vector<Advice>& advice,
                     const Evidence& least) {
  FleetPlan plan;
  std::map<std::string, Demand> demands;
  for (std::size_t card = 0; card < fleet.cards.size(); ++card) {
    if (attribution.cards[card].present) {
      demands[fleet.cards[card].model].cards.push_back(card);
    } else {
      ++plan.departed_cards;
    }
  }
  const std::vector<StepIndex> ends = ends_of(fleet);
  for (const Advice& each : advice) {
    const auto demand = demands.find(each.gpu_model);
    if (demand == demands.end() || each.has(Caveat::kUnused)) continue;
    const std::set<std::size_t> ranks = ranks_of(fleet, each);
    for (const std::size_t place : each.series) {
      const CardModel* model = attribution.cards[fleet.series[place].card].model;
      add_load(demand->second, fleet, model, each, place, ends[place], ranks.contains(place));
    }
  }

  std::set<std::string> kept_nodes, thinned_nodes;
  for (auto& [model, demand] : demands) {
    // Cards with no name may be of any model, so nothing moves between them unless their memory is the same.
    float least_mib = kUnknown, most_mib = kUnknown;
    for (const std::size_t card : demand.cards) {
      least_mib = std::fmin(least_mib, fleet.cards[card].memory_mib);
      most_mib = std::fmax(most_mib, fleet.cards[card].memory_mib);
    }
    const bool mixed = most_mib > 1.05F * least_mib;
    const Packing packing = pack(demand.loads, fleet.steps);
    Pool pool{model, demand.cards.size(), demand.cards.size(), std::min(packing.lower_bound, demand.cards.size())};
    std::set<std::size_t> kept(demand.cards.begin(), demand.cards.end());
    if (!mixed && packing.cards.size() <= pool.cards) {
      kept = choose_cards(fleet, demand, packing, kept_nodes);
      pool.needed = kept.size();
      pool.plan = assign(fleet, demand, packing, kept);
    }
    for (const std::size_t card : demand.cards) {
      (kept.contains(card) ? kept_nodes : thinned_nodes).insert(fleet.cards[card].node);
      if (!kept.contains(card)) plan.freed_cards.push_back(card);
    }
    plan.pools.push_back(std::move(pool));
  }
  for (const std::string& node : thinned_nodes) {
    if (!node.empty() && !kept_nodes.contains(node)) plan.freed_nodes.push_back(node);
  }
  count_waste(plan, fleet, attribution, least);
  return plan;
}

}  // namespace tranche::policy::sizing
