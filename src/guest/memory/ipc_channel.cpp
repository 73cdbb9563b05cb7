#include "guest/memory/ipc_channel.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "guest/link/driver.h"
#include "guest/link/thread.h"

namespace tranche::guest::ipc_channel {
namespace {

constexpr timeval kOwnerPatience{.tv_sec = 1};
constexpr timeval kImporterPatience{.tv_sec = 30};

constinit std::mutex mutex;  // guards starting; what follows is fixed afterwards
int listener = -1;
std::array<int, 2> lifeline{-1, -1};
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

// An Offer with room for its descriptors.
struct Envelope {
  explicit Envelope(Offer& offer) : body{&offer, sizeof offer} {}
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control{};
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
    *rights = {.cmsg_len = CMSG_LEN(sizeof(Descriptors)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    const Descriptors descriptors{fd, lifeline[0]};
    std::memcpy(CMSG_DATA(rights), &descriptors, sizeof descriptors);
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

CUresult start() {
  std::array<std::uint64_t, 3> random{};
  if (getrandom(random.data(), sizeof random, 0) != sizeof random) return CUDA_ERROR_OPERATING_SYSTEM;
  identity = {.magic = Ticket::kMagic, .owner = random[0], .secret = {random[1], random[2]}};

  if (lifeline[0] < 0 && pipe2(lifeline.data(), O_CLOEXEC) != 0) return CUDA_ERROR_OPERATING_SYSTEM;
  listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (listener < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  if (at_address(identity.owner, [](sockaddr* address, socklen_t length) { return bind(listener, address, length); }) !=
          0 ||
      listen(listener, SOMAXCONN) != 0 || !start_thread(serve)) {
    close(listener);
    listener = -1;
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
  // A forked child that kept these would hide the owner's death from importers.
  pthread_atfork(nullptr, nullptr, [] {
    if (listener < 0) return;
    for (const int fd : {listener, lifeline[0], lifeline[1]}) close(fd);
    listener = -1;
  });
  return CUDA_SUCCESS;
}

CUresult ask(int owner, const Ticket& ticket, Offer& offer, Descriptors& descriptors) {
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
  if (rights == nullptr || rights->cmsg_len != CMSG_LEN(sizeof descriptors)) return CUDA_ERROR_OPERATING_SYSTEM;
  std::memcpy(&descriptors, CMSG_DATA(rights), sizeof descriptors);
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

CUresult redeem(const Ticket& ticket, Offer& offer, Descriptors& descriptors) {
  const int owner = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (owner < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  const CUresult result = ask(owner, ticket, offer, descriptors);
  close(owner);
  return result;
}

}  // namespace tranche::guest::ipc_channel
