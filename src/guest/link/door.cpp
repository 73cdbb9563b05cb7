#include "guest/link/door.h"

#include <linux/membarrier.h>

#include <climits>

#include "guest/link/captures.h"
#include "guest/link/gate.h"
#include "guest/link/partition.h"
#include "guest/link/thread.h"

namespace tranche::guest::door {
namespace {

enum State : std::uint32_t { kOpen, kShut, kAbandoned };

constinit const std::atomic<std::uint32_t> never_open{gate::kUnattached};
constinit std::atomic<std::uint32_t> state{kOpen};
constinit std::atomic<CUresult> refusal{CUDA_SUCCESS};
constinit std::mutex mutex;  // nobody passes a shut door while it is held; nothing else is taken
constinit std::atomic<Visitor*> visitors{nullptr};

void leave(void* visitor) {
  own = nullptr;
  static_cast<Visitor*>(visitor)->depth = 0;  // the thread may have been cancelled in a call
  static_cast<Visitor*>(visitor)->taken = false;
}

struct ExitKey {
  ExitKey() : valid(pthread_key_create(&key, leave) == 0) {}
  pthread_key_t key{};
  bool valid;
};
constinit Lazy<ExitKey> exit_key;

Visitor* take_visitor() {
  for (Visitor* visitor = visitors; visitor != nullptr; visitor = visitor->next) {
    if (!visitor->taken.exchange(true)) return visitor;
  }
  auto* fresh = new Visitor{.next = visitors};
  while (!visitors.compare_exchange_weak(fresh->next, fresh)) {
  }
  return fresh;
}

// Afterwards each thread has either shown its Visit or will see the sign. Where the kernel lacks the call, a wait
// that outlasts any store buffer and a few timer ticks does the same.
void fence_all_threads() {
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
      syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0) {
    return;
  }
  sleep_for(30 * kMillisecond);
}

// A daemon that misses the notice finds the count at its next round.
struct Knock {
  Knock() {
    if (partition::slot().held_calls++ == 0) partition::notify_daemon(wire::NoticeKind::kSwap);
  }
  Knock(const Knock&) = delete;
  Knock& operator=(const Knock&) = delete;
  ~Knock() { --partition::slot().held_calls; }
};

void announce(State next) {
  state = next;
  syscall(SYS_futex, &state, FUTEX_WAKE, INT_MAX);
}

}  // namespace

constinit thread_local Visitor* own = nullptr;
constinit std::atomic<const std::atomic<std::uint32_t>*> sign{&never_open};

Visitor* enrol() {
  own = take_visitor();
  if (exit_key->valid) pthread_setspecific(exit_key->key, own);
  return own;
}

void shut() {
  if (state.exchange(kShut) == kShut) return;
  if (sign.exchange(&never_open) != &never_open) fence_all_threads();
}

void open() {
  sign = &partition::grant().gate;
  announce(kOpen);
}

bool is_quiet() {
  const Lock lock(mutex);
  for (const Visitor* visitor = visitors; visitor != nullptr; visitor = visitor->next) {
    if (visitor->depth != 0) return false;
  }
  return !captures::any_open();
}

bool has_had_calls() {
  bool any = false;
  for (Visitor* visitor = visitors; visitor != nullptr; visitor = visitor->next) {
    any = visitor->called.exchange(false) || visitor->depth != 0 || any;
  }
  return any;
}

void abandon(CUresult error) {
  refusal = error;
  announce(kAbandoned);
}

CUresult wait() {
  if (state == kOpen || own->depth > 1) return CUDA_SUCCESS;  // a nested call is part of one that has passed
  const Knock knock;
  std::unique_lock lock(mutex);
  for (;;) {
    const std::uint32_t seen = state;
    if (seen != kShut || captures::any_open()) return seen == kAbandoned ? refusal.load() : CUDA_SUCCESS;
    own->depth = 0;
    lock.unlock();
    futex_wait(state, kShut, 100 * kMillisecond);  // a capture that begins meanwhile may need this thread
    lock.lock();
    own->depth = 1;
  }
}

}  // namespace tranche::guest::door
