#include "guest/memory/ipc_owners.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <optional>

#include "guest/link/partition.h"
#include "guest/link/support.h"
#include "guest/link/thread.h"

namespace tranche::guest::ipc_owners {
namespace {

struct Watched {
  int lifeline;
  void (*on_death)(std::uint64_t);
};

struct Watch {
  std::mutex mutex;  // nothing else is taken while it is held
  int poller = -1;
  std::map<std::uint64_t, Watched> by_owner;
  std::optional<std::uint64_t> mourned;  // whose `on_death` runs
};
constinit Lazy<Watch> state;
constinit std::atomic<bool> has_watched{false};

void* wait_for_deaths(void*) {
  for (;;) {
    epoll_event event{};
    if (epoll_wait(state->poller, &event, 1, -1) != 1) {
      if (errno == EINTR) continue;
      return nullptr;
    }
    const std::uint64_t owner = event.data.u64;
    std::unique_lock lock(state->mutex);
    const auto node = state->by_owner.extract(owner);
    if (node.empty()) continue;
    state->mourned = owner;
    lock.unlock();
    close(node.mapped().lifeline);
    node.mapped().on_death(owner);
    lock.lock();
    state->mourned.reset();
  }
}

bool start() {
  state->poller = epoll_create1(EPOLL_CLOEXEC);
  if (state->poller >= 0 && !start_thread(wait_for_deaths)) {
    close(state->poller);
    state->poller = -1;
  }
  return state->poller >= 0;
}

}  // namespace

void watch(std::uint64_t owner, int lifeline, void (*on_death)(std::uint64_t)) {
  const Lock lock(state->mutex);
  const bool known = state->by_owner.contains(owner);
  epoll_event event{.events = EPOLLHUP | EPOLLONESHOT, .data = {.u64 = owner}};
  // Other importers hold the same pipe, so closing it does not take it out of the poller, and its number is reused.
  if (!known && (state->poller >= 0 || start()) &&
      (epoll_ctl(state->poller, EPOLL_CTL_ADD, lifeline, &event) == 0 ||
       epoll_ctl(state->poller, EPOLL_CTL_MOD, lifeline, &event) == 0)) {
    state->by_owner[owner] = {lifeline, on_death};
    has_watched = true;
  } else {
    close(lifeline);
  }
}

std::vector<std::uint64_t> just_died() {
  std::vector<std::uint64_t> owners;
  if (!has_watched.load(std::memory_order_relaxed) || partition::forked_from_guest()) return owners;
  const Lock lock(state->mutex);
  if (state->mourned) owners.push_back(*state->mourned);
  for (const auto& [owner, watched] : state->by_owner) {
    pollfd lifeline{watched.lifeline, 0, 0};
    if (poll(&lifeline, 1, 0) > 0 && (lifeline.revents & POLLHUP) != 0) owners.push_back(owner);
  }
  return owners;
}

}  // namespace tranche::guest::ipc_owners
