// Who is alive. A process owns slot i while it holds a POSIX lock on byte i of the ledger file. The kernel drops that
// lock at exit and at exec, does not pass it on at fork, and names its holder in the asker's PID namespace.
//
// Closing any descriptor of a file drops all of a process's locks on it, so open the ledger once. A process cannot see
// its own locks: never pass these functions a slot that the caller owns, and call them from one thread at a time.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <optional>

#include "wire/ledger.h"

namespace tranche::wire {

inline struct flock slot_range(unsigned slot, short type) {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = slot;
  range.l_len = 1;
  return range;
}

inline bool set_slot_lock(int ledger_fd, unsigned slot, short type) {
  struct flock range = slot_range(slot, type);
  return fcntl(ledger_fd, F_SETLK, &range) == 0;
}

// The owner's PID, which is 0 for a live owner outside the caller's PID namespace.
inline std::optional<pid_t> slot_owner(int ledger_fd, unsigned slot) {
  struct flock range = slot_range(slot, F_WRLCK);
  if (fcntl(ledger_fd, F_GETLK, &range) != 0 || range.l_type == F_UNLCK) return std::nullopt;
  return range.l_pid;
}

// The caller holds the slot's lock.
inline void clear(Slot& slot) {
  for (auto& bytes : slot.charged_bytes) bytes = 0;
  for (auto& bytes : slot.unattributed_bytes) bytes = 0;
  for (auto& bytes : slot.moved_bytes) bytes = 0;
  slot.swap_answer = SwapAnswer{};
  slot.movable_bytes = 0;
  slot.pinned_bytes = 0;
  slot.called_at_ns = 0;
  slot.held_calls = 0;
  slot.ask = Ask{};
  slot.reply = 0;
  slot.host_pid = 0;
  slot.mps = MpsLink::kUnknown;
  slot.contexts = 0;
  slot.active_at_ns = 0;
  slot.unmovable_until_ns = 0;
  slot.taken = 0;
  // These come last, or the slot would look like an older guest's for a moment.
  slot.elastic = 0;
  slot.swapper = Swapper::kNone;
}

// Credits back what dead processes held, and returns how many there were. Guests and the daemon both do this.
inline unsigned reap(Ledger& ledger, int ledger_fd, std::optional<unsigned> own_slot = std::nullopt) {
  unsigned reaped = 0;
  for (unsigned i = 0, end = slots_in_use(ledger); i < end; ++i) {
    if (i == own_slot || ledger.slots[i].taken.load() == 0 || !set_slot_lock(ledger_fd, i, F_WRLCK)) continue;
    clear(ledger.slots[i]);
    set_slot_lock(ledger_fd, i, F_UNLCK);
    ++reaped;
  }
  return reaped;
}

// Takes a slot for the calling process: a free one if there is any, or else that of a dead process.
inline std::optional<unsigned> claim(Ledger& ledger, int ledger_fd) {
  for (const bool free_only : {true, false}) {
    for (unsigned i = 0; i < kMaxProcesses; ++i) {
      if ((free_only && ledger.slots[i].taken.load() != 0) || !set_slot_lock(ledger_fd, i, F_WRLCK)) continue;
      std::uint32_t reached = ledger.slots_reached.load();
      while (reached <= i && !ledger.slots_reached.compare_exchange_weak(reached, i + 1)) {
      }
      clear(ledger.slots[i]);
      ledger.slots[i].elastic = 1;
      ledger.slots[i].swapper = Swapper::kStarting;
      ledger.slots[i].taken = 1;
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace tranche::wire
