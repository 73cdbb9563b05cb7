// The reconciler's part in suspension and lending.
#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "control/reconciler.h"

namespace tranche::control {
namespace {

using policy::memory::Presence;
using wire::SwapCause;

constexpr Duration kFirstRest = 5s;  // after a suspend of an idle partition has failed
constexpr Duration kLongestRest = 10min;

bool is_due_to_sleep(const LivePartition& live, Clock::time_point now) {
  const Suspension& suspension = live.suspension;
  const std::optional<Clock::time_point> idle_since = live.vigil.idle_since(now);
  if (!suspension.awake() || !live.may_sleep() || !idle_since) return false;
  return now - *idle_since >= live.partition.spec.suspend_after && suspension.has_rested(kFirstRest, kLongestRest, now);
}

// Its spec has changed since the daemon suspended it, or the daemon that was told to resume it has died.
bool has_no_reason_to_be_away(const LivePartition& live) {
  return !live.is_elastic() && live.suspension.wakes_on_demand() &&
         live.partition.status.state != model::State::kStopping;
}

void refuse_if_stopping(const model::Partition& partition, const char* done) {
  if (partition.status.state != model::State::kStopping) return;
  fail(Code::kRefused, "{} cannot be {}, because it is stopping ({})", partition.name, done, partition.status.reason);
}

// How much of what its ledger counts as zeroed the audit log has, for the next daemon.
std::string zeroing_note(const LivePartition& live) { return live.directory->path() + "/zeroed"; }

}  // namespace

Suspension::Outcome Reconciler::suspend(LivePartition& live) {
  tend(live);
  const model::Partition& partition = live.partition;
  refuse_if_stopping(partition, "suspended");
  if (live.suspension.awake() && !live.cards_can_swap) {
    fail(Code::kRefused, "{} cannot be suspended, because its GPU's memory cannot move to the host; {}", partition.name,
         model::kNeedsOfSwap);
  }
  if (live.suspension.awake() && live.engine && !live.engine->ready()) {
    fail(Code::kRefused, "{} cannot be suspended until its engine is ready; see `tranche get partitions {}`",
         partition.name, partition.name);
  }
  Suspension::Outcome outcome = live.suspension.suspend();
  follow_up(live);
  return outcome;
}

Suspension::Outcome Reconciler::resume(LivePartition& live) {
  refuse_if_stopping(live.partition, "resumed");
  Suspension::Outcome outcome = live.suspension.resume();
  follow_up(live);
  return outcome;
}

void Reconciler::follow_up(LivePartition& live) {
  tend(live);
  if (live.partition.spec.serving) tell_gateway_();
  balance_soon();
}

void Reconciler::adopt_suspension(LivePartition& live) {
  if (live.attendance.damaged) return;
  live.told_zeroed_bytes = parse_integer<std::uint64_t>(read_file(zeroing_note(live)).value_or("")).value_or(0);
  live.suspension.adopt(host_of_suspension(live));
  // After a restart of the machine, the grants may not say which of them had room.
  if (live.suspension.awake() && live.partition.spec.suspend_after && live.attendance.attendees.empty() &&
      !live.keepers.owned() && !launch::EngineRun(live.directory->path()).has_shim()) {
    live.suspension.doze(SwapCause::kRoom, "until it is its turn to start");
    Suspension::Host host = host_of_suspension(live);
    host.has_requests = [] { return false; };
    live.suspension.tend(host);
  }
}

void Reconciler::tend_suspension(LivePartition& live) {
  Suspension& suspension = live.suspension;
  if (live.attendance.asks) balance_soon();
  if (!live.is_elastic() && suspension.awake()) return;
  live.directory->swap().ask_for_reports();
  const Presence before = suspension.presence();
  const Clock::time_point now = Clock::now();
  const Vigil::Signs signs = signs_of(live, now);
  live.vigil.note(signs, now);
  if (!live.vigil.idle_since(now)) suspension.call_off(SwapCause::kIdle);
  if (is_due_to_sleep(live, now)) {
    suspension.doze(SwapCause::kIdle, text("after {} idle", spell(live.partition.spec.suspend_after.value())));
  }
  if (!suspension.awake()) suspension.tend(host_of_suspension(live));

  if (before == Presence::kReturning || (live.engine && live.engine->is_starting())) live.vigil.restart(now);
  const bool wished = live.vigil.wish().has_value();
  suspension.presence() == Presence::kAway ? live.vigil.note_wish(signs, suspension.wakes_on_demand(), now)
                                           : live.vigil.forget_wish();
  if (suspension.presence() != before && signs.serves) tell_gateway_();
  if (suspension.presence() != before || live.vigil.wish().has_value() != wished) balance_soon();
}

Vigil::Signs Reconciler::signs_of(const LivePartition& live, Clock::time_point now) const {
  const model::Partition& partition = live.partition;
  Vigil::Signs signs{.worked_at = live.directory->compute().pulse(now).working ? now : live.attendance.latest_call,
                     .calls_wait = live.attendance.calls_wait,
                     .resume_waits = live.suspension.resume_waits() || has_no_reason_to_be_away(live),
                     .engine_is_due = live.engine && live.engine->is_due(),
                     .serves = partition.spec.serving.has_value(),
                     .lease = leases_.find(partition.uid, now),
                     .demand = leases_.demand(partition.uid, now)};
  signs.for_health_check = live.engine && live.engine->was_asked_at(signs.worked_at);
  // The gateway may not have heard yet that it was suspended for good, or is stopping.
  if (partition.status.state == model::State::kStopping ||
      !(live.suspension.wakes_on_demand() || partition.spec.suspend_after)) {
    signs.demand.reset();
  }
  return signs;
}

Suspension::Host Reconciler::host_of_suspension(LivePartition& live) {
  const auto has_requests = [this, &live] {
    return leases_.may_have_requests(live.partition.uid, Clock::now()) ||
           (live.engine && live.engine->is_being_asked());
  };
  const std::optional<model::EngineSpec>& engine = live.partition.spec.engine;
  return {.moved_bytes = live.attendance.all_moved_bytes(),
          .time_to_drain = suspend_drain_,
          .time_for_requests = engine ? engine->drain_timeout : model::EngineSpec{}.drain_timeout,
          .has_requests = has_requests,
          .why_no_room = [this, &live](std::uint64_t bytes) { return lender_.why_no_room_on_host(live, bytes); },
          .may_pin = [this, &live](std::uint64_t bytes) { return lender_.may_pin(live, bytes); },
          .record = [this, &live](model::Severity severity, const std::string& reason,
                                  const std::string& message) { record(live, severity, reason, message); }};
}

void Reconciler::heed_gateway() {
  worker_.post([this] { balance_soon(); });
}

void Reconciler::balance_soon() {
  if (std::exchange(balance_due_, true)) return;
  worker_.post([this] {
    try {
      // Dead processes hold nothing, and the gateway may have let go.
      if (lender_.in_use()) tend_all();
      balance();
    } catch (const std::exception& error) {
      log_line(error.what());
    }
    balance_due_ = false;
  });
}

// One change may allow the next at once: a partition without processes is suspended as soon as it is told to be.
void Reconciler::balance() {
  constexpr unsigned kMostPasses = 8;
  for (unsigned pass = 0; pass < kMostPasses && lender_.in_use(); ++pass) {
    const std::vector<LivePartition*> changed = lender_.balance();
    if (changed.empty()) return;
    for (LivePartition* live : changed) follow_up(*live);
  }
}

// One record for each free would drown the audit log.
void Reconciler::tell_of_zeroing(LivePartition& live) {
  const std::uint64_t bytes = minus(live.attendance.zeroed_bytes, live.told_zeroed_bytes);
  const bool has_let_go = live.attendance.attendees.empty() || live.suspension.presence() == Presence::kAway;
  if (bytes == 0 || !has_let_go) return;
  live.told_zeroed_bytes += bytes;
  record(live, model::Severity::kNormal, "MemoryZeroed",
         text("{} that it released was zeroed first", approximate(bytes)));
  try {
    replace_file(zeroing_note(live), std::to_string(live.told_zeroed_bytes));
  } catch (const Error& error) {
    log_line(error.what());  // the next daemon records this amount again
  }
}

}  // namespace tranche::control
