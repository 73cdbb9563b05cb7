#include "policy/fences.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace tranche::policy {
namespace {

using model::Fence;
using model::SmLayout;

constexpr Fence bit(unsigned unit) { return Fence{1} << unit; }

// The card as one demand finds it.
struct Board {
  std::vector<unsigned> load;   // fences on each unit
  Fence promised = 0;           // to the requests of fenced partitions
  Fence occupied = 0;           // by the current fences of demands still to be placed
  std::uint64_t spare_sms = 0;  // unfenced SMs that it may take without shorting anyone
  bool shares_fit = false;
};

struct Candidate {
  Fence fence = 0;
  unsigned sms = 0;
  bool clean = true;  // on SMs that nobody else needs
};

Candidate build(const SmLayout& layout, const Board& board, const ComputeDemand& demand, bool with_leftover) {
  std::vector<unsigned> groups(layout.groups);
  std::iota(groups.begin(), groups.end(), 0);
  std::ranges::stable_sort(groups, {}, [&](unsigned unit) {
    return std::tuple((board.promised & bit(unit)) != 0, board.load[unit], (demand.current & bit(unit)) == 0,
                      (board.occupied & bit(unit)) != 0);
  });

  const unsigned target = round_to_sms(*demand.limit, layout);
  Candidate candidate;
  const auto spare = [&](unsigned unit) {
    return board.load[unit] == 0 && candidate.sms + layout.sms_in_unit(unit) <= board.spare_sms;
  };
  const auto take = [&](unsigned unit) {
    if ((candidate.fence & bit(unit)) != 0 || candidate.sms + layout.sms_in_unit(unit) > target) return;
    candidate.clean = candidate.clean && spare(unit);
    candidate.fence |= bit(unit);
    candidate.sms += layout.sms_in_unit(unit);
  };

  if (with_leftover) take(layout.groups);
  for (const unsigned unit : groups) {
    if (spare(unit)) take(unit);
  }
  if (board.shares_fit) return candidate;
  for (const unsigned unit : groups) {
    if (board.load[unit] > 0 && (board.promised & bit(unit)) == 0) take(unit);
  }
  for (const unsigned unit : groups) take(unit);
  return candidate;
}

Fence place(const SmLayout& layout, const Board& board, const ComputeDemand& demand) {
  const auto merit = [&](const Candidate& candidate) {
    return std::tuple(candidate.sms >= layout.group_size, candidate.clean, candidate.sms,
                      candidate.fence == demand.current);
  };
  Candidate best = build(layout, board, demand, false);
  if (layout.leftover > 0) {
    const Candidate mixed = build(layout, board, demand, true);
    if (merit(mixed) > merit(best)) best = mixed;
  }
  if (best.sms >= layout.group_size && (best.clean || !board.shares_fit)) return best.fence;

  // Small shares round up to a group, and can use up the card before they add up to it.
  unsigned quietest = 0;
  const auto cost = [&](unsigned unit) { return std::pair(board.load[unit], (demand.current & bit(unit)) == 0); };
  for (unsigned unit = 1; unit < layout.units(); ++unit) {
    if (layout.sms_in_unit(unit) >= layout.group_size && cost(unit) < cost(quietest)) quietest = unit;
  }
  return bit(quietest);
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

std::vector<Fence> assign_fences(const SmLayout& layout, const std::vector<ComputeDemand>& demands) {
  std::vector<std::size_t> order;
  std::uint64_t shares = 0;
  std::uint64_t spoken_for = 0;
  for (std::size_t i = 0; i < demands.size(); ++i) {
    shares += demands[i].limit.value_or(demands[i].request).basis_points;
    if (!demands[i].limit) spoken_for += round_to_sms(demands[i].request, layout);
    if (demands[i].limit && layout.groups > 0) order.push_back(i);
  }
  std::stable_partition(order.begin(), order.end(), [&](std::size_t i) { return demands[i].request > Share{}; });

  Board board{.load = std::vector<unsigned>(layout.units()), .shares_fit = shares <= kWholeShare.basis_points};
  std::vector<Fence> fences(demands.size());
  Fence covered = 0;
  for (auto next = order.begin(); next != order.end(); ++next) {
    std::uint64_t held_back = spoken_for + layout.sms_in(covered);
    board.occupied = 0;
    for (auto later = next + 1; later != order.end(); ++later) {
      held_back += std::max(round_to_sms(demands[*later].request, layout), board.shares_fit ? layout.group_size : 0);
      board.occupied |= demands[*later].current;
    }
    board.spare_sms = minus(layout.sms, held_back);

    const Fence fence = fences[*next] = place(layout, board, demands[*next]);
    covered |= fence;
    std::uint64_t owed = round_to_sms(demands[*next].request, layout);
    for (unsigned unit = 0; unit < layout.units(); ++unit) {
      if ((fence & bit(unit)) == 0) continue;
      ++board.load[unit];
      if (owed > 0) board.promised |= bit(unit);
      owed = minus(owed, layout.sms_in_unit(unit));
    }
  }
  return fences;
}

}  // namespace tranche::policy
