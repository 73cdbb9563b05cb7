#include "guest/memory/ipc_channel.h"

#include <pthread.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "guest/link/driver.h"

namespace tranche::guest::ipc_channel {
namespace {

constexpr timeval kOwnerPatience{.tv_sec = 1};
constexpr timeval kImporterPatience{.tv_sec = 30};

constinit std::mutex mutex;  // guards starting; the two below are fixed afterwards
int listener = -1;
Ticket identity{};

template <typename Use>
int at_address(std::uint64_t owner, Use use) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const int length = std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tranche-ipc-%016llx",
                                   static_cast<unsigned long long>(owner));
  return use(reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length);
}

void set_patience(int socket, const timeval& patience) {
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// An Offer with room for one descriptor.
struct Envelope {
  explicit Envelope(Offer& offer) : body{&offer, sizeof offer} {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &body, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

void answer(int peer) {
  set_patience(peer, kOwnerPatience);
  Ticket ticket{};
  if (recv(peer, &ticket, sizeof ticket, 0) != sizeof ticket || ticket.secret != identity.secret) return;

  Offer offer{};
  int fd = -1;
  offer.result =
      heap::with_mapping(ticket.address, ticket.block_id, [&](const Mapping& mapping, const heap::Block& block) {
        offer = {CUDA_SUCCESS, 0, mapping.base, mapping.bytes, block.bytes};
        const RelaxedCapture relaxed;
        return cuda.cuMemExportToShareableHandle(&fd, mapping.handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
      });

  Envelope envelope(offer);
  if (offer.result == CUDA_SUCCESS) {
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  } else {
    envelope.header.msg_controllen = 0;
  }
  sendmsg(peer, &envelope.header, MSG_NOSIGNAL);
  if (offer.result == CUDA_SUCCESS) close(fd);
}

void* serve(void*) {
  for (;;) {
    const int peer = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (peer >= 0) {
      answer(peer);
      close(peer);
    } else if (errno == EBADF || errno == ENOTSOCK || errno == EINVAL) {
      return nullptr;
    } else {
      usleep(10'000);  // out of descriptors, for now
    }
  }
}

// The thread starts with every signal blocked, so that it never takes one of the program's.
bool start_thread() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, serve, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (started) pthread_detach(thread);
  return started;
}

CUresult start() {
  std::array<std::uint64_t, 3> random{};
  if (getrandom(random.data(), sizeof random, 0) != sizeof random) return CUDA_ERROR_OPERATING_SYSTEM;
  identity = {.magic = Ticket::kMagic, .owner = random[0], .secret = {random[1], random[2]}};

  listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (listener < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  if (at_address(identity.owner, [](sockaddr* address, socklen_t length) { return bind(listener, address, length); }) !=
          0 ||
      listen(listener, SOMAXCONN) != 0 || !start_thread()) {
    close(listener);
    listener = -1;
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  // A forked child that kept the socket would leave importers waiting on a dead owner.
  pthread_atfork(nullptr, nullptr, [] {
    if (listener >= 0) close(listener);
    listener = -1;
  });
  return CUDA_SUCCESS;
}

CUresult ask(int owner, const Ticket& ticket, Offer& offer, int& fd) {
  set_patience(owner, kImporterPatience);
  const auto reach = [&](sockaddr* address, socklen_t length) {
    return uninterrupted([&] { return connect(owner, address, length); });
  };
  Envelope envelope(offer);
  if (at_address(ticket.owner, reach) != 0 ||
      uninterrupted([&] { return send(owner, &ticket, sizeof ticket, MSG_NOSIGNAL); }) != sizeof ticket ||
      uninterrupted([&] { return recvmsg(owner, &envelope.header, MSG_CMSG_CLOEXEC); }) != sizeof offer) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  TRANCHE_TRY(offer.result);
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return CUDA_ERROR_OPERATING_SYSTEM;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult issue(const heap::Block& block, Ticket& ticket) {
  const Lock lock(mutex);
  if (listener < 0) TRANCHE_TRY(start());
  ticket = identity;
  ticket.address = block.base;
  ticket.block_id = block.id;
  return CUDA_SUCCESS;
}

bool issued_here(const Ticket& ticket) {
  const Lock lock(mutex);
  return listener >= 0 && ticket.owner == identity.owner;
}

CUresult redeem(const Ticket& ticket, Offer& offer, int& fd) {
  const int owner = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (owner < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  const CUresult result = ask(owner, ticket, offer, fd);
  close(owner);
  return result;
}

}  // namespace tranche::guest::ipc_channel
