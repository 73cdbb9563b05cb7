#include "policy/memory/holder.h"

#include <algorithm>

namespace tranche::policy::memory {

bool Holder::borrows() const {
  return std::ranges::any_of(gpus, [](const Holding& holding) { return holding.borrowed_bytes() > 0; });
}

bool Holder::borrows_on(unsigned card) const {
  return std::ranges::any_of(gpus, [&](const Holding& part) { return part.card == card && part.borrowed_bytes() > 0; });
}

bool Holder::asks_for_its_own() const {
  if (!ask) return false;
  const Holding& holding = gpus.at(ask->gpu);
  return holding.whole_bytes() + ask->bytes <= holding.promised_bytes();
}

std::uint64_t Holder::moved_bytes() const {
  std::uint64_t sum = 0;
  for (const Holding& holding : gpus) sum += holding.moved_bytes;
  return sum;
}

std::uint64_t Holder::host_need_bytes() const {
  std::uint64_t sum = 0;
  for (const Holding& holding : gpus) sum += minus(holding.held_bytes, holding.fixed_bytes);
  return minus(sum, spare_copy_bytes);
}

std::uint64_t back_loans(std::vector<Holder>& holders, std::uint64_t host_room_bytes) {
  for (const Holder& holder : holders) {
    if (holder.presence == Presence::kLeaving) host_room_bytes = minus(host_room_bytes, holder.host_need_bytes());
  }
  for (Holder& holder : holders) {
    if (holder.presence == Presence::kAway || !holder.borrows()) continue;
    holder.backed = holder.presence == Presence::kLeaving || holder.host_need_bytes() <= host_room_bytes;
    if (!holder.backed) {
      for (Holding& holding : holder.gpus) holding.fixed_bytes = holding.whole_bytes();
    } else if (holder.presence != Presence::kLeaving) {
      host_room_bytes -= holder.host_need_bytes();
    }
  }
  return host_room_bytes;
}

}  // namespace tranche::policy::memory
