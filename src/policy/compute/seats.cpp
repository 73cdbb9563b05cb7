#include "policy/compute/seats.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace tranche::policy {
namespace {

using model::Fence;
using model::SmLayout;

struct Portion {
  std::size_t contender;
  double exact_sms;
  unsigned most_sms;
  bool leftover = false;
  unsigned groups = 0;

  unsigned sms(const SmLayout& layout) const { return groups * layout.group_size + (leftover ? layout.leftover : 0); }
  double excess(const SmLayout& layout) const { return sms(layout) - exact_sms; }
  bool can_shrink(const SmLayout& layout) const { return groups > 0 && sms(layout) >= 2 * layout.group_size; }
};

// Gives out the groups, once it is settled who has the leftover unit. Returns how bad the result is.
std::tuple<bool, std::uint64_t, double> apportion(const SmLayout& layout, std::vector<Portion>& portions) {
  unsigned groups = 0;
  for (Portion& portion : portions) {
    const auto is_short = [&] {
      const bool nearer = portion.excess(layout) < -0.5 * layout.group_size;
      return portion.sms(layout) < layout.group_size ||
             (nearer && portion.sms(layout) + layout.group_size <= portion.most_sms);
    };
    for (; is_short(); ++groups) ++portion.groups;
  }
  for (; groups > layout.groups; --groups) {
    Portion& richest = *std::ranges::max_element(portions, {}, [&](const Portion& portion) {
      return std::pair(portion.can_shrink(layout), portion.excess(layout));
    });
    if (!richest.can_shrink(layout)) break;
    --richest.groups;
  }
  bool over_a_limit = false;
  double error = 0;
  for (const Portion& portion : portions) {
    over_a_limit = over_a_limit || portion.sms(layout) > portion.most_sms;
    error += std::pow(portion.excess(layout), 2);
  }
  return {over_a_limit, minus(groups, layout.groups), error};
}

// From the last group down, while homes start at the first, so that a newcomer of one kind seldom moves the other.
void seat_requests(const SmLayout& layout, const std::vector<Portion>& asked, std::vector<Seat>& seats) {
  std::vector<Portion> best = asked;
  auto least = apportion(layout, best);
  for (std::size_t holder = 0; layout.leftover > 0 && holder < asked.size(); ++holder) {
    std::vector<Portion> portions = asked;
    portions[holder].leftover = true;
    if (const auto badness = apportion(layout, portions); badness < least) {
      least = badness;
      best = std::move(portions);
    }
  }
  unsigned given = 0;
  for (const Portion& portion : best) {
    Fence& own = seats[portion.contender].own;
    if (portion.leftover) own = unit_bit(layout.groups);
    for (unsigned i = 0; i < portion.groups; ++i) own |= unit_bit(layout.groups - 1 - given++ % layout.groups);
  }
}

// The unrequested units, as one limit finds them.
struct Board {
  Fence unrequested = 0;
  std::vector<unsigned> load;  // homes on each unit
  unsigned free_groups = 0;    // that it may take and still leave one for each that comes later
  bool shares_fit = false;
};

// Returns a home, after how good it is.
std::tuple<bool, bool, unsigned, Fence> find_home(const SmLayout& layout, Board board, const Seat& seat,
                                                  bool with_leftover) {
  std::vector<unsigned> units(layout.groups);
  std::iota(units.begin(), units.end(), 0);
  std::ranges::stable_sort(units, {}, [&](unsigned unit) { return board.load[unit]; });
  if (with_leftover) units.insert(units.begin(), layout.groups);

  Fence home = seat.own;
  bool alone = true;
  for (const unsigned unit : units) {
    const bool free = board.load[unit] == 0 && (unit == layout.groups || board.free_groups > 0);
    const bool needed = layout.sms_in(home) < layout.group_size;
    const bool fits = layout.sms_in(home | unit_bit(unit)) <= seat.most_sms;
    if ((board.unrequested & unit_bit(unit)) == 0 || !fits || (!free && board.shares_fit && !needed)) continue;
    home |= unit_bit(unit);
    alone = alone && board.load[unit] == 0;
    if (free && unit < layout.groups) --board.free_groups;
  }
  return {layout.sms_in(home) >= layout.group_size, alone, layout.sms_in(home), home};
}

void seat_limits(const SmLayout& layout, const Company& limited, bool shares_fit, std::vector<Seat>& seats) {
  Board board{
      .unrequested = all_units(layout), .load = std::vector<unsigned>(layout.units()), .shares_fit = shares_fit};
  for (const Seat& seat : seats) board.unrequested &= ~seat.own;
  for (auto next = limited.begin(); next != limited.end(); ++next) {
    unsigned free_groups = 0;
    for (unsigned unit = 0; unit < layout.groups; ++unit) {
      if ((board.unrequested & unit_bit(unit)) != 0 && board.load[unit] == 0) ++free_groups;
    }
    const auto later = std::count_if(next + 1, limited.end(), [&](std::size_t i) { return seats[i].own == 0; });
    board.free_groups = minus(free_groups, shares_fit ? later : 0);

    Seat& seat = seats[*next];
    const auto [usable, alone, sms, home] =
        std::max(find_home(layout, board, seat, false), find_home(layout, board, seat, layout.leftover > 0));
    seat.home = usable ? home : 0;
    for (unsigned unit = 0; unit < layout.units(); ++unit) board.load[unit] += seat.home >> unit & 1U;
  }
}

}  // namespace

unsigned round_to_sms(Share share, const SmLayout& layout) {
  const auto most = static_cast<unsigned>(share.of(layout.sms));
  if (layout.group_size == 0 || share == Share{} || share >= kWholeShare) return most;
  const auto in_groups = [&](unsigned sms) {
    return std::min(sms / layout.group_size, layout.groups) * layout.group_size;
  };
  const unsigned mixed = most >= layout.leftover ? layout.leftover + in_groups(most - layout.leftover) : 0;
  return std::max({in_groups(most), mixed, layout.group_size});
}

std::vector<Seat> assign_seats(const SmLayout& layout, const std::vector<Contender>& contenders) {
  std::vector<Seat> seats(contenders.size());
  if (layout.groups == 0) return seats;
  std::vector<Portion> asked;
  Company limited;
  Share shares;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    const Contender& contender = contenders[i];
    if (contender.control == Control::kTurns) continue;
    seats[i].most_sms = std::max(round_to_sms(contender.limit.value_or(kWholeShare), layout), layout.group_size);
    const double exact_sms = 1.0 * contender.request.basis_points * layout.sms / kWholeShare.basis_points;
    if (contender.request > Share{}) asked.push_back({i, exact_sms, seats[i].most_sms});
    if (contender.limit) limited.push_back(i);
    shares += contender.limit.value_or(contender.request);
  }
  seat_requests(layout, asked, seats);
  seat_limits(layout, limited, shares <= kWholeShare, seats);
  return seats;
}

}  // namespace tranche::policy
