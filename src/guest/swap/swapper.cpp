#include "guest/swap/swapper.h"

#include <cstdlib>
#include <utility>

#include "guest/compute/lanes.h"
#include "guest/link/contexts.h"
#include "guest/link/door.h"
#include "guest/link/driver.h"
#include "guest/link/partition.h"
#include "guest/link/say.h"
#include "guest/link/thread.h"
#include "guest/memory/ipc.h"
#include "guest/memory/meter.h"
#include "guest/memory/pools.h"
#include "guest/memory/retire.h"
#include "guest/memory/zeroing.h"
#include "guest/swap/cargo.h"
#include "guest/swap/dock.h"

namespace tranche::guest::swap {
namespace {

using wire::SwapFailure;
using wire::SwapOrder;
using wire::SwapStep;

// Room that a neighbour has just freed may take a moment to show, so the first retries come soon.
constexpr std::uint64_t kFirstRetryNs = 20 * kMillisecond;
constexpr std::uint64_t kLongestRetryNs = 500 * kMillisecond;
constexpr std::uint64_t kBetweenLooksForOrphansNs = 200 * kMillisecond;
constexpr std::uint64_t kBetweenReportsNs = 100 * kMillisecond;
constexpr std::uint64_t kLongestSleepNs = 60 * kSecond;
constexpr std::uint64_t kDrainAtExitNs = 2 * kSecond;
constexpr std::uint64_t kNever = UINT64_MAX;

constinit std::mutex working;  // held for an order or a chore; taken before any other
constinit std::atomic<bool> exiting{false};

const std::atomic<SwapOrder>& latest_order() { return partition::grant().swap_order; }

bool stands(SwapOrder order) { return !exiting && latest_order() == order; }

bool has_lapsed(SwapOrder order) {
  return wire::step_of(order) == SwapStep::kDrain && monotonic_ns() >= partition::grant().drain_until_ns;
}

// The wait is put to use for the pages of the copy.
CUresult await(Patience goes_on, DriverCall ask) {
  return poll(goes_on, [&] {
    CUresult result = ask();
    while (result == CUDA_ERROR_NOT_READY && goes_on() && dock::populate_room()) result = ask();
    return result;
  });
}

// A synchronisation cannot be given up, so it comes only once an event has shown that there is nothing to wait for.
CUresult drain_context(Patience goes_on, CUcontext context) {
  const ContextScope scope(context);
  TRANCHE_TRY(scope.result());
  CUevent event = nullptr;
  TRANCHE_TRY(cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  CUresult result = cuda.cuCtxRecordEvent(context, event);
  if (result == CUDA_SUCCESS) result = await(goes_on, [&] { return cuda.cuEventQuery(event); });
  cuda.cuEventDestroy_v2(event);
  TRANCHE_TRY(result);
  // A wait for the context misses a graph at the end of a stream of the program's own green contexts.
  TRANCHE_TRY(await(goes_on, [&] { return lanes::has_work_in(context) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }));
  return cuda.cuCtxSynchronize();
}

// The door is shut.
CUresult drain(Patience goes_on) {
  if (cargo::is_out()) return CUDA_SUCCESS;
  TRANCHE_TRY(await(goes_on, [] { return door::is_quiet() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }));
  for (const contexts::Context& root : contexts::roots()) TRANCHE_TRY(drain_context(goes_on, root.handle));
  retire::sweep();
  return CUDA_SUCCESS;
}

// The daemon has checked its budget for host memory by now, which it has not when it asks for the first count.
CUresult drain_and_prepare(SwapOrder order) {
  door::shut();
  if (cargo::is_out()) return CUDA_SUCCESS;
  cargo::plan_room();
  TRANCHE_TRY(drain([&] { return stands(order) && !has_lapsed(order); }));
  cargo::plan_rings();
  return CUDA_SUCCESS;
}

CUresult move_out(SwapOrder order) {
  const auto goes_on = [&] { return stands(order); };
  door::shut();
  TRANCHE_TRY(drain(goes_on));
  TRANCHE_TRY(cargo::move_out(goes_on));
  for (const contexts::Context& root : contexts::roots()) {
    pools::trim(root.gpu);
    meter::measure(root.gpu);
  }
  return CUDA_SUCCESS;
}

// A context that has faulted, or lost its MPS server, gives its error for good. The device is drained.
CUresult lasting_error() {
  for (const contexts::Context& root : contexts::roots()) {
    const ContextScope scope(root.handle);
    TRANCHE_TRY(scope.result());
    TRANCHE_TRY(cuda.cuCtxSynchronize());
  }
  return CUDA_SUCCESS;
}

CUresult run(SwapOrder order) {
  const CUresult result = cargo::move_in([&] { return stands(order); }, [] { return !exiting; });
  if (result == CUDA_SUCCESS) {
    door::open();
  } else if (const CUresult error = lasting_error(); error != CUDA_SUCCESS) {
    // The program meets what it would have met awake, and can end. Its siblings and its successor need not wait.
    say("GPU memory cannot return from the host, because the context has failed with the error %d; start again", error);
    door::abandon(error);
    return CUDA_SUCCESS;
  }
  return result;
}

CUresult carry_out(SwapOrder order) {
  switch (wire::step_of(order)) {
    case SwapStep::kRun:
      return run(order);
    // The order to run may have been overtaken unseen, and this one sets no time at which the door would open.
    case SwapStep::kCount:
      return cargo::is_out() ? CUDA_SUCCESS : run(order);
    case SwapStep::kDrain:
      return drain_and_prepare(order);
    case SwapStep::kMoveOut:
      return move_out(order);
  }
  return CUDA_ERROR_NOT_SUPPORTED;  // a newer daemon's
}

void answer(SwapOrder order, CUresult result) {
  const bool runs = wire::step_of(order) == SwapStep::kRun;
  SwapFailure failure = SwapFailure::kDriver;
  if (result == CUDA_SUCCESS) failure = SwapFailure::kNone;
  if (result == CUDA_ERROR_NOT_READY) failure = SwapFailure::kGaveUp;
  if (result == CUDA_ERROR_OPERATING_SYSTEM) failure = SwapFailure::kNoHostMemory;
  if (result == CUDA_ERROR_OUT_OF_MEMORY && runs) failure = SwapFailure::kNoRoom;
  if (!runs) partition::slot().movable_bytes = cargo::movable_bytes();
  partition::slot().swap_answer = {order, failure, static_cast<std::uint16_t>(result)};
  partition::notify_daemon(wire::NoticeKind::kSwap);
}

// The latest order that the thread has seen.
class Duty {
 public:
  explicit Duty(SwapOrder order) : order_(order) {}

  SwapOrder order() const { return order_; }
  std::uint64_t time_left_ns() const { return wire::saturating_sub(again_at_ns_, monotonic_ns()); }

  void obey() {
    const Lock lock(working);
    if (exiting) return;
    const RelaxedCapture relaxed;
    again_at_ns_ = attempt();
    tried_ = true;
  }

  // Returns false if there was none.
  bool do_chore() const {
    const Lock lock(working);
    if (exiting) return false;
    const SwapStep step = wire::step_of(order_);
    const bool drains = step == SwapStep::kDrain && !cargo::is_out();
    return (drains && dock::prepare()) || dock::tidy() || (step == SwapStep::kMoveOut && cargo::pin_copy());
  }

 private:
  std::uint64_t retry_at() {
    return monotonic_ns() + std::exchange(retry_ns_, std::min(2 * retry_ns_, kLongestRetryNs));
  }

  // Returns when to look at the order again.
  std::uint64_t attempt() {
    const SwapStep step = wire::step_of(order_);
    if (has_lapsed(order_)) {
      answer(order_, CUDA_ERROR_NOT_READY);
      return run(order_) == CUDA_SUCCESS ? kNever : retry_at();
    }
    if (!tried_ || step != SwapStep::kMoveOut || ipc::has_orphans()) {
      const CUresult result = carry_out(order_);
      if (!stands(order_)) return kNever;
      answer(order_, result);
      if (step == SwapStep::kRun && result != CUDA_SUCCESS) return retry_at();
    }
    if (step == SwapStep::kDrain) return partition::grant().drain_until_ns;
    // What a keeper leaves when it dies must be charged to a survivor, and moved if it is still on the card.
    return step == SwapStep::kMoveOut && ipc::waits_for_keepers() ? monotonic_ns() + kBetweenLooksForOrphansNs : kNever;
  }

  SwapOrder order_;
  bool tried_ = false;
  std::uint64_t again_at_ns_ = kNever;
  std::uint64_t retry_ns_ = kFirstRetryNs;
};

void* serve(void*) {
  for (Duty duty(0); !exiting;) {
    const bool reports_calls = partition::grant().reports_calls != 0 && wire::step_of(duty.order()) == SwapStep::kRun;
    if (reports_calls && door::has_had_calls()) partition::slot().called_at_ns = monotonic_ns();
    if (latest_order() == duty.order() && !duty.do_chore()) {
      futex_wait(latest_order(), duty.order(),
                 std::min(duty.time_left_ns(), reports_calls ? kBetweenReportsNs : kLongestSleepNs));
    }
    if (const SwapOrder order = latest_order(); order != duty.order()) {
      duty = Duty(order);
      duty.obey();
    } else if (duty.time_left_ns() == 0) {
      duty.obey();
    }
  }
  return nullptr;
}

// Zeroing under a running kernel could make it fault, and under MPS that spreads to the neighbours.
bool zero_at_exit() {
  const RelaxedCapture relaxed;
  door::shut();
  const std::uint64_t until_ns = monotonic_ns() + kDrainAtExitNs;
  const CUresult result = drain([&] { return monotonic_ns() < until_ns; });
  if (result == CUDA_SUCCESS) {
    cargo::destroy();
  } else if (result == CUDA_ERROR_NOT_READY) {
    say("GPU memory goes back without being zeroed, because the program exits with GPU work that does not end");
  } else {
    say("GPU memory goes back without being zeroed, because the driver gave the error %d", result);
  }
  return result == CUDA_SUCCESS;
}

// The driver's own exit handlers run after this one, and every later call then fails as it does at an abandoned door.
void end() {
  if (partition::forked_from_guest()) return;
  exiting = true;
  const Lock lock(working);
  const bool is_gone = (zeroing::on_release() && zero_at_exit()) || cargo::is_out();
  is_gone ? door::abandon(CUDA_ERROR_DEINITIALIZED) : door::open();
}

}  // namespace

// The slot says that it listens before the order is read, so the daemon waits for this process or it sees the order.
void start() {
  const Lock lock(working);
  const bool listening = std::atexit(end) == 0 && start_thread(serve);
  partition::slot().swapper = listening ? wire::Swapper::kListening : wire::Swapper::kNone;
  const SwapStep step = wire::step_of(latest_order());
  listening && (step == SwapStep::kDrain || step == SwapStep::kMoveOut) ? door::shut() : door::open();
}

}  // namespace tranche::guest::swap
