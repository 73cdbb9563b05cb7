#include "host/doorbell.h"

#include <sys/epoll.h>

#include <array>
#include <thread>

#include "base/error.h"

namespace tranche::host {

Doorbell::Doorbell(std::function<void(std::uint64_t)> ring) : poller_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!poller_) fail_errno("create", "an epoll instance");
  std::thread([poller = poller_.get(), on_ring = std::move(ring)] {
    std::array<epoll_event, 64> events{};
    for (;;) {
      const int count = epoll_wait(poller, events.data(), events.size(), -1);
      if (count < 0 && errno != EINTR) return;
      for (int i = 0; i < count; ++i) on_ring(events[i].data.u64);
      std::this_thread::sleep_for(2ms);  // bounds what a flood of notices can cost
    }
  }).detach();
}

void Doorbell::watch(int socket, std::uint64_t key) {
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = key}};
  if (epoll_ctl(poller_.get(), EPOLL_CTL_ADD, socket, &event) != 0) fail_errno("watch", "a partition's socket");
}

}  // namespace tranche::host
