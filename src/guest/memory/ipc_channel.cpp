#include "guest/memory/ipc_channel.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "guest/link/driver.h"
#include "guest/link/partition.h"
#include "guest/link/thread.h"
#include "guest/memory/descriptors.h"

namespace tranche::guest::ipc_channel {
namespace {

constexpr timeval kOwnerPatience{.tv_sec = 1};
constexpr timeval kImporterPatience{.tv_sec = 30};

constinit std::mutex mutex;  // guards starting; what follows is fixed afterwards
int listener = -1;
std::array<int, 2> lifeline{-1, -1};
Ticket identity{};

constinit std::mutex pause_mutex;  // guards these two; nothing else is taken while it is held
bool paused = false;
bool outsider_waits = false;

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

bool turns_away(bool outsider) {
  const Lock lock(pause_mutex);
  if (paused && outsider && !std::exchange(outsider_waits, true)) {
    ++partition::slot().held_calls;
    partition::notify_daemon(wire::NoticeKind::kSwap);
  }
  return paused;
}

// When a block's creator lets go, NVML gives the block to what is left of its newest export: the descriptor, or else an
// importer. A share has only the one in its mailbox, so that no importer is measured for what the keeper pays.
CUresult descriptor_of(const heap::Region& region, int& memory) {
  memory = region.share ? region.share->peek() : -1;
  if (memory >= 0) return CUDA_SUCCESS;
  const RelaxedCapture relaxed;
  return cuda.cuMemExportToShareableHandle(&memory, region.handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
}

// Under the heap's lock, so a move sees the new member or this sees the pause.
CUresult lend(const Ticket& ticket, heap::Region& region, Offer& offer, Descriptors& lent) {
  const bool outsider = ticket.partition == 0 || ticket.partition != partition::identity();
  if (turns_away(outsider)) return CUDA_ERROR_NOT_READY;
  TRANCHE_TRY(descriptor_of(region, lent.memory));
  if (ticket.takes_share != 0 && region.movable) {
    if (!region.share) region.share = Share::create(lent.memory);
    if (region.share) lent.share = region.share->admit(outsider);
  }
  if (!lent.share) region.keep_resident();
  offer.has_share = lent.share ? 1 : 0;
  offer.sibling_gpu = outsider ? 0 : region.gpu + 1;
  offer.mapping_base = region.base;
  offer.mapping_bytes = region.bytes;
  return CUDA_SUCCESS;
}

void answer(int peer) {
  set_patience(peer, kOwnerPatience);
  Ticket ticket{};
  if (recv(peer, &ticket, sizeof ticket, 0) != sizeof ticket || ticket.secret != identity.secret) return;

  Offer offer{};
  Descriptors lent{-1, lifeline[0]};
  offer.result =
      heap::with_region(ticket.address, ticket.block_id, [&](heap::Region& region, const heap::Block& block) {
        offer.block_bytes = block.bytes;
        return lend(ticket, region, offer, lent);
      });

  const Share::Descriptors share = lent.share ? lent.share->descriptors() : Share::Descriptors{};
  const std::array all{lent.memory, lent.lifeline, share.file, share.mail_in, share.mail_out};
  const size_t count = offer.result != CUDA_SUCCESS ? 0 : lent.share ? all.size() : 2;
  descriptors::send(peer, std::as_bytes(std::span(&offer, 1)), std::span(all.data(), count));
  if (offer.result == CUDA_SUCCESS) close(lent.memory);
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

CUresult ask(int owner, const Ticket& ticket, Offer& offer, Descriptors& lent) {
  set_patience(owner, kImporterPatience);
  const auto reach = [&](sockaddr* address, socklen_t length) {
    return descriptors::uninterrupted([&] { return connect(owner, address, length); });
  };
  std::array<int, descriptors::kMost> all{};
  if (at_address(ticket.owner, reach) != 0 || !descriptors::send(owner, std::as_bytes(std::span(&ticket, 1)), {}) ||
      !descriptors::receive(owner, std::as_writable_bytes(std::span(&offer, 1)), all)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  // The kernel drops those for which the process has no room.
  const auto [memory, owners_lifeline, file, mail_in, mail_out] = all;
  if (offer.result != CUDA_SUCCESS || owners_lifeline < 0 || (offer.has_share != 0 && mail_out < 0)) {
    descriptors::close_all(all);
    return offer.result != CUDA_SUCCESS ? offer.result : CUDA_ERROR_OPERATING_SYSTEM;
  }
  lent = {memory, owners_lifeline};
  if (offer.has_share != 0) lent.share.emplace(Share::Descriptors{file, mail_in, mail_out});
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

void pause() {
  const Lock lock(pause_mutex);
  paused = true;
}

void resume() {
  const Lock lock(pause_mutex);
  paused = false;
  if (std::exchange(outsider_waits, false)) --partition::slot().held_calls;
}

CUresult redeem(Ticket ticket, Offer& offer, Descriptors& lent) {
  const int owner = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (owner < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  ticket.partition = partition::identity();
  ticket.takes_share = Share::is_affordable(owner) ? 1 : 0;
  const CUresult result = ask(owner, ticket, offer, lent);
  close(owner);
  return result;
}

}  // namespace tranche::guest::ipc_channel
