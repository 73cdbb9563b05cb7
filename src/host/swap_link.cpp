#include "host/swap_link.h"

#include "wire/grant.h"
#include "wire/ledger.h"

namespace tranche::host {

using wire::Grant;
using wire::Ledger;

wire::SwapStep SwapLink::step() const {
  return grant_.with<Grant>([](const Grant& grant) { return wire::step_of(grant.swap_order); });
}

void SwapLink::order(wire::SwapStep step, Clock::time_point drain_until) {
  grant_.with<Grant>([&](Grant& grant) {
    // A process that is still reading the last order keeps that one's time.
    if (step == wire::SwapStep::kDrain) {
      grant.drain_until_ns = std::chrono::nanoseconds(drain_until.time_since_epoch()).count();
    }
    grant.swap_order = wire::order_after(grant.swap_order, step);
    wake_waiters(grant.swap_order);
  });
}

wire::SwapCause SwapLink::cause() const {
  return grant_.with<Grant>([](const Grant& grant) { return grant.swap_cause.load(); });
}

void SwapLink::set_cause(wire::SwapCause cause) {
  grant_.with<Grant>([&](Grant& grant) { put(grant.swap_cause, cause); });
}

std::uint64_t SwapLink::pinnable_bytes() const {
  return grant_.with<Grant>([](const Grant& grant) { return grant.pinnable_bytes.load(); });
}

void SwapLink::set_pinnable_bytes(std::uint64_t bytes) {
  earlier_pinnable_bytes_ = most_pinned_bytes();
  grant_.with<Grant>([&](Grant& grant) { put(grant.pinnable_bytes, bytes); });
}

// Any other order is followed by one to run.
void SwapLink::ask_for_reports() {
  const bool fresh =
      grant_.with<Grant>([](Grant& grant) { return grant.reports_calls == 0 && grant.reports_calls.exchange(1) == 0; });
  if (fresh && step() == wire::SwapStep::kRun) order(wire::SwapStep::kRun);
}

SwapTally SwapLink::tally() const {
  const wire::SwapOrder order = grant_.with<Grant>([](const Grant& grant) { return grant.swap_order.load(); });
  return ledger_.with<Ledger>([&](const Ledger& ledger) {
    SwapTally tally;
    for (unsigned i = 0, end = wire::slots_in_use(ledger); i < end; ++i) {
      const wire::Slot& slot = ledger.slots[i];
      const wire::Swapper swapper = slot.swapper;
      if (slot.taken == 0 || swapper == wire::Swapper::kStarting) continue;
      const auto pid = static_cast<pid_t>(slot.host_pid.load());
      const wire::SwapAnswer answer = slot.swap_answer;
      if (swapper != wire::Swapper::kListening) {
        if (slot.swapper == swapper) tally.deaf = pid;  // or the slot was free, and has just been taken
      } else if (answer.order != order) {
        tally.awaited = pid;
      } else if (answer.failure != wire::SwapFailure::kNone) {
        tally.failure = {pid, answer};
      } else {
        tally.movable_bytes = wire::saturating_add(tally.movable_bytes, slot.movable_bytes);
      }
    }
    return tally;
  });
}

}  // namespace tranche::host
