// Carries a heap block from the process that owns it to one that holds its IPC handle. The driver's own IPC does not
// work on mapped memory, which is shared as a file descriptor; so the owner hands that over on a socket.
#pragma once

#include <array>

#include "guest/memory/heap.h"

namespace tranche::guest::ipc_channel {

// What the guest puts in a CUipcMemHandle. Equal blocks give equal bytes, which PyTorch relies on.
struct Ticket {
  static constexpr std::uint64_t kMagic = 0x3130435049435254;  // "TRCIPC01"

  std::uint64_t magic;
  std::uint64_t owner;                  // names the owner's abstract socket, which anyone can list
  std::array<std::uint64_t, 2> secret;  // so only a holder of a handle is served
  CUdeviceptr address;                  // in the owner
  std::uint64_t block_id;
  std::array<std::uint64_t, 2> spare;
};
static_assert(sizeof(Ticket) == sizeof(CUipcMemHandle));

struct Offer {
  CUresult result;
  std::uint32_t spare;
  CUdeviceptr mapping_base;  // in the owner
  std::uint64_t mapping_bytes;
  std::uint64_t block_bytes;
};

struct Descriptors {
  int memory;
  int lifeline;  // a pipe that hangs up when the owner is gone
};

// Starts serving, on a thread of the guest's, if this is the first ticket.
CUresult issue(const heap::Block& block, Ticket& ticket);
bool issued_here(const Ticket& ticket);

// On success the caller owns the descriptors.
CUresult redeem(const Ticket& ticket, Offer& offer, Descriptors& descriptors);

}  // namespace tranche::guest::ipc_channel
