#include "host/arbiter.h"

#include "base/worker.h"

namespace tranche::host {
namespace {

// A socket that rings more often than this is left until the spell is over, which bounds what a flood can cost.
constexpr Duration kSpell = 20ms;
constexpr unsigned kMostRings = 40;

}  // namespace

Arbiter::Arbiter(policy::Window window, const Leases& leases, std::function<void(const PartitionDirectory&)> attached)
    : contest_(window, leases), attached_(std::move(attached)) {}

void Arbiter::start() {
  repeat_forever("arbiter", kArbitersRound, [this] { run(); });
}

std::future<void> Arbiter::settle(std::vector<Claim> claims) {
  const std::lock_guard lock(mutex_);
  claims_ = std::move(claims);
  doorbell_.interrupt();
  return settlements_.emplace_back().get_future();
}

std::vector<GpuStanding> Arbiter::standing(const PartitionDirectory& directory) const {
  const std::lock_guard lock(mutex_);
  const auto found = standings_.find(&directory);
  return found != standings_.end() ? found->second : std::vector<GpuStanding>{};
}

void Arbiter::run() {
  std::optional<Clock::time_point> deadline = contest_.deadline();
  if (deadline && spell_ends_) deadline = std::min(*deadline, *spell_ends_);
  const std::vector<int> rung = doorbell_.wait(deadline);
  for (const int socket : rung) answer(socket);
  contest_.advance(rung, Clock::now());
  take_claims();
  publish();

  if (!spell_ends_ || Clock::now() < *spell_ends_) return;
  spell_ends_.reset();
  for (const int socket : std::exchange(rung_in_spell_, {})) {
    const auto listener = listeners_.find(socket);
    if (listener != listeners_.end() && std::exchange(listener->second.rings, 0) >= kMostRings) doorbell_.arm(socket);
  }
}

void Arbiter::answer(int socket) {
  Listener& listener = listeners_.at(socket);
  if (listener.directory->take_notices()) attached_(*listener.directory);
  if (listener.rings == 0) rung_in_spell_.push_back(socket);
  if (!spell_ends_) spell_ends_ = Clock::now() + kSpell;
  if (++listener.rings < kMostRings) doorbell_.arm(socket);
}

void Arbiter::take_claims() {
  std::unique_lock lock(mutex_);
  std::vector<std::promise<void>> settlements = std::exchange(settlements_, {});
  std::vector<Claim> claims = std::exchange(claims_, {});
  lock.unlock();
  if (settlements.empty()) return;

  std::map<int, Listener> earlier = std::exchange(listeners_, {});
  for (const Claim& claim : claims) {
    const int socket = claim.directory->socket();
    if (listeners_.insert(earlier.extract(socket)).inserted) continue;
    listeners_[socket] = {claim.directory};
    doorbell_.arm(socket);
  }
  for (const auto& [socket, listener] : earlier) doorbell_.forget(socket);
  contest_.enter(std::move(claims), Clock::now());
  publish();
  for (std::promise<void>& settlement : settlements) settlement.set_value();
}

void Arbiter::publish() {
  if (std::exchange(published_, contest_.revision()) == contest_.revision()) return;
  decltype(standings_) fresh;
  for (const Contest::Entrant& entrant : contest_.entrants()) fresh[entrant.claim.directory.get()] = entrant.standing;
  const std::lock_guard lock(mutex_);
  standings_.swap(fresh);
}

}  // namespace tranche::host
