#include "guest/swap/dock.h"

#include <algorithm>
#include <map>
#include <utility>

#include "guest/link/partition.h"
#include "guest/swap/pins.h"

namespace tranche::guest::swap::dock {
namespace {

struct Berth {
  Ring ring;
  size_t planned_slots = 0;
};

struct Dock {
  HostPages room;
  bool room_is_spare = false;
  std::vector<HostPages> leftovers;  // of shares
  // Guards the rest. The berths stay while the door is shut. Nothing else is taken while it is held.
  std::mutex mutex;
  std::map<CUcontext, Berth> berths;
  Pins pins;
};
constinit Lazy<Dock> dock;

Berth& berth_of(CUcontext context) {
  const Lock lock(dock->mutex);
  return dock->berths.try_emplace(context, Berth{Ring(context, ferry::kSlotBytes)}).first->second;
}

bool grow_a_ring() {
  const Lock lock(dock->mutex);
  for (auto& [context, berth] : dock->berths) {
    if (berth.ring.slots().size() >= berth.planned_slots) continue;
    if (berth.ring.grow() != CUDA_SUCCESS) berth.planned_slots = 0;
    return true;
  }
  return false;
}

// The last calls before a drain may free a little.
bool room_fits(std::uint64_t bytes) { return dock->room.size() >= bytes && dock->room.size() - bytes <= bytes / 16; }

void report_pins() { partition::slot().pinned_bytes = dock->pins.range().size(); }

bool tidy_room() {
  if (!dock->room_is_spare) return false;
  const size_t kept_bytes = pinned().size();
  if (dock->room.give_back_slice(kept_bytes)) return true;
  if (kept_bytes == 0) dock->room = {};
  return false;
}

bool tidy_a_share() {
  if (dock->leftovers.empty()) return false;
  if (!dock->leftovers.back().give_back_slice()) dock->leftovers.pop_back();
  return true;
}

}  // namespace

void plan_room(std::uint64_t bytes) {
  if (room_fits(bytes) || pinned().empty()) room_for(bytes);
}

std::byte* room_for(std::uint64_t bytes) {
  if (!room_fits(bytes)) {
    aim_pins_at(0);
    dock->room = {};  // first, since the budget counts one copy
    if (bytes != 0) dock->room = HostPages(bytes);
  }
  if (std::exchange(dock->room_is_spare, false)) dock->room.rewind();
  return dock->room.data();
}

std::span<std::byte> pinned() {
  const Lock lock(dock->mutex);
  return dock->pins.range();
}

bool pin_slice(CUcontext context) {
  const Lock lock(dock->mutex);
  const bool grew = dock->pins.grow(dock->room.data(), context);
  report_pins();
  return grew;
}

void aim_pins_at(std::uint64_t bytes) {
  const Lock lock(dock->mutex);
  dock->pins.aim_at(std::min(bytes, dock->room.size()));
  report_pins();
}

void plan_ring(CUcontext context, const ferry::Tuning& tuning) {
  berth_of(context).planned_slots = ferry::slots_for(tuning);
}

CUresult ring_for(CUcontext context, const ferry::Tuning& tuning, const Ring*& ring) {
  Ring& own = berth_of(context).ring;
  ring = &own;
  while (own.slots().size() < ferry::slots_for(tuning)) {
    if (const CUresult result = own.grow(); result != CUDA_SUCCESS) return own.slots().empty() ? result : CUDA_SUCCESS;
  }
  return CUDA_SUCCESS;
}

void forget(CUcontext context) {
  const Lock lock(dock->mutex);
  dock->berths.erase(context);
  dock->pins.forget(context);
  report_pins();
}

void clear() {
  dock->room_is_spare = true;
  const Lock lock(dock->mutex);
  for (auto& [context, berth] : dock->berths) berth.planned_slots = 0;
}

void give_back(HostPages of_a_share) {
  if (of_a_share) dock->leftovers.push_back(std::move(of_a_share));
}

void finish_with_shares() {
  while (tidy_a_share()) {
  }
}

bool populate_room() { return !dock->room_is_spare && dock->room.populate_slice(); }

bool prepare() { return grow_a_ring() || populate_room(); }

bool tidy() { return tidy_room() || tidy_a_share(); }

}  // namespace tranche::guest::swap::dock
