// This process's own part of the gate: it keeps the program's threads out of the driver while memory is off the card,
// and knows when the last of them has left. The grant cannot do that, since only the process knows when all is back.
#pragma once

#include <array>

#include "guest/link/support.h"

namespace tranche::guest::door {

// One for each thread that has made a hooked call. A later thread takes it over, and it is never freed.
struct Visitor {
  std::atomic<unsigned> depth{0};  // of hooked calls; only its thread writes it
  std::atomic<bool> called{false};
  std::atomic<bool> taken{true};
  Visitor* next = nullptr;
  std::array<char, 64> apart{};  // from the next thread's cache line
};
extern constinit thread_local Visitor* own;
Visitor* enrol();

// Spans a hooked call, from before it reads the gate. It takes no lock and no fence: shut() pays for the ordering.
class Visit {
 public:
  [[gnu::always_inline]] Visit() : visitor_(own != nullptr ? own : enrol()) {
    visitor_->called.store(true, std::memory_order_relaxed);
    add(1);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  [[gnu::always_inline]] ~Visit() { add(-1U); }

 private:
  [[gnu::always_inline]] void add(unsigned step) {
    visitor_->depth.store(visitor_->depth.load(std::memory_order_relaxed) + step, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  Visitor* visitor_;
};

// What a call reads first: the grant's gate, or while the door is shut or the process unattached, a word that is never
// open.
extern constinit std::atomic<const std::atomic<std::uint32_t>*> sign;

// For one thread at a time. Calls still pass a shut door while a capture is open, since only the program can end that.
void shut();
void open();

// Whether no thread is in a call and no capture is open. Behind a shut door it then stays so.
bool is_quiet();

// Whether a thread is in a call, or has made one since this was last asked.
bool has_had_calls();

// The process's memory is off the card and will not return, so calls get this error in place of an open door.
void abandon(CUresult error);

// For a Visit that the sign has stopped, of which it tells the daemon. It fails if the door was abandoned.
CUresult wait();

}  // namespace tranche::guest::door
