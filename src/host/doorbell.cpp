#include "host/doorbell.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tranche::host {

Doorbell::Doorbell() : poller_(epoll_create1(EPOLL_CLOEXEC)), interruptions_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!poller_ || !interruptions_) fail_errno("create", "an epoll instance");
}

// If this fails, the partition's activity is still read at every round.
void Doorbell::arm(int socket) {
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = socket}};
  if (epoll_ctl(poller_.get(), EPOLL_CTL_MOD, socket, &event) != 0)
    epoll_ctl(poller_.get(), EPOLL_CTL_ADD, socket, &event);
}

void Doorbell::forget(int socket) { epoll_ctl(poller_.get(), EPOLL_CTL_DEL, socket, nullptr); }

// epoll_wait's own time-out counts in whole milliseconds.
std::vector<int> Doorbell::wait(std::optional<Clock::time_point> deadline) {
  const auto left = std::max<std::chrono::nanoseconds>(deadline.value_or(Clock::time_point{}) - Clock::now(), 0ns);
  const timespec span{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
  std::array<pollfd, 2> sources{{{poller_.get(), POLLIN, 0}, {interruptions_.get(), POLLIN, 0}}};
  ppoll(sources.data(), sources.size(), deadline ? &span : nullptr, nullptr);
  if (eventfd_t count = 0; sources[1].revents != 0) eventfd_read(interruptions_.get(), &count);

  std::array<epoll_event, 64> events{};
  const int count = sources[0].revents != 0 ? epoll_wait(poller_.get(), events.data(), events.size(), 0) : 0;
  std::vector<int> sockets(std::max(count, 0));
  std::transform(events.begin(), events.begin() + std::ssize(sockets), sockets.begin(),
                 [](const epoll_event& event) { return event.data.fd; });
  return sockets;
}

void Doorbell::interrupt() { eventfd_write(interruptions_.get(), 1); }

}  // namespace tranche::host
