#include "policy/compute/plan.h"

#include <algorithm>

#include "policy/compute/time_shares.h"

namespace tranche::policy {
namespace {

Company joined(Company company, std::size_t newcomer) {
  const auto place = std::ranges::lower_bound(company, newcomer);
  if (place == company.end() || *place != newcomer) company.insert(place, newcomer);
  return company;
}

template <typename Predicate>
Company those(std::size_t count, Predicate chosen) {
  Company company;
  for (std::size_t i = 0; i < count; ++i) {
    if (chosen(i)) company.push_back(i);
  }
  return company;
}

bool differ(const Allotment& a, const Allotment& b) { return a.fence != b.fence || a.time_share != b.time_share; }

}  // namespace

CardPlan::CardPlan(const model::SmLayout& layout, std::vector<Contender> contenders, Window window)
    : seating_(layout, std::move(contenders)), window_(window) {
  const std::size_t count = seating_.contenders.size();
  const Company fixed = those(count, [&](std::size_t i) { return seating_.contenders[i].control == Control::kFixed; });
  for (std::size_t i = 0; i < count; ++i) alone_.push_back(among(joined(fixed, i))[i]);
  crowded_ = among(those(count, [](std::size_t) { return true; }));
}

bool CardPlan::need_turns(const Company& active) const {
  bool exclusive = false;
  bool limited = false;  // the card's own turns would be charged to it as its time
  for (const std::size_t i : active) {
    const Contender& contender = seating_.contenders[i];
    exclusive = exclusive || contender.control == Control::kTurns;
    limited = limited || (contender.control == Control::kTurns && contender.limit);
  }
  return active.size() > 1 && exclusive && (limited || !are_equals(seating_.contenders, active));
}

std::vector<Allotment> CardPlan::among(const Company& active) const {
  const std::vector<Contender>& contenders = seating_.contenders;
  const auto without = [&](Control control) {
    Company rest = active;
    std::erase_if(rest, [&](std::size_t i) { return contenders[i].control == control; });
    return rest;
  };
  const bool turns = need_turns(without(Control::kFixed));
  const bool fenceable = seating_.layout.groups > 0;
  const std::vector<Share> shares = divide_time(contenders, turns ? without(Control::kFixed) : Company{});
  const std::vector<model::Fence> fences =
      lend_sms(seating_, fenceable && !turns ? without(Control::kTurns) : Company{});
  const auto as_granted = [&](model::Fence units) { return units == all_units(seating_.layout) ? 0 : units; };

  std::vector<Allotment> allotments(contenders.size());
  for (const std::size_t i : active) {
    Allotment& allotment = allotments[i];
    const Control control = contenders[i].control;
    const bool on_sms = fenceable && control != Control::kTurns;
    allotment.baseline = on_sms ? as_granted(baseline_sms(seating_, i)) : 0;
    allotment.requested_sms =
        on_sms ? seating_.layout.sms_in(seating_.seats[i].own) : round_to_sms(contenders[i].request, seating_.layout);
    if (control == Control::kFixed) {
      allotment.fence = allotment.baseline;
    } else if (turns || !on_sms) {
      if (turns) allotment.time_share = shares[i];
      allotment.limited_by_time = contenders[i].limit.has_value();
    } else {
      allotment.fence = as_granted(fences[i]);
    }
  }
  return allotments;
}

std::vector<Allotment> CardPlan::allot(const std::vector<bool>& active) const {
  const std::size_t count = seating_.contenders.size();
  const Company company =
      those(count, [&](std::size_t i) { return active[i] || seating_.contenders[i].control == Control::kFixed; });
  std::vector<Allotment> allotments = among(company);
  for (std::size_t i = 0; i < count; ++i) {
    Allotment& allotment = allotments[i];
    if (!std::ranges::binary_search(company, i)) allotment = among(joined(company, i))[i];
    allotment.contested = differ(alone_[i], crowded_[i]) || differ(alone_[i], allotment);
    const bool can_lose = allotment.limited_by_time || crowded_[i].time_share || differ(allotment, crowded_[i]);
    if (allotment.contested || allotment.limited_by_time) allotment.window = window_ * (can_lose ? 1 : kWaitersWindows);
  }
  return allotments;
}

}  // namespace tranche::policy
