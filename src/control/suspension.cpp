#include "control/suspension.h"

#include <algorithm>

#include "base/text.h"

namespace tranche::control {
namespace {

using model::Severity;
using policy::memory::Presence;
using wire::SwapCause;
using wire::SwapFailure;
using wire::SwapStep;

constexpr Duration kTimeToMove = 5min;
// Processes give a drain up this much later than the daemon, so that they do so only when it has died.
constexpr Duration kDaemonsLead = 2s;

std::string cause_of(const host::SwapTally::Failure& failure) {
  switch (failure.answer.failure) {
    case SwapFailure::kGaveUp:
      return text("process {} gave up waiting for the daemon; try again", failure.pid);
    case SwapFailure::kNoHostMemory:
      return text("process {} got no host memory; free some, or raise its limits", failure.pid);
    case SwapFailure::kNoRoom:
      return text("the GPU has no room for the memory of process {}; end what has taken it", failure.pid);
    default:
      return text("the driver gave process {} the error {}; see `tranche doctor`", failure.pid,
                  failure.answer.driver_error);
  }
}

}  // namespace

void Suspension::adopt(const Host& host) {
  may_have_moved_ = link_.step() == SwapStep::kMoveOut || host.moved_bytes != 0;
  if (link_.step() == SwapStep::kMoveOut) {
    const host::SwapTally tally = link_.tally();
    phase_ = tally.awaited || tally.failure ? Phase::kMovingOut : Phase::kSuspended;
    deadline_ = Clock::now() + kTimeToMove;
  } else if (link_.step() != SwapStep::kRun && !wakes_on_demand()) {
    give_up(host, "the daemon ended during the suspend; try again");
  } else if (link_.step() != SwapStep::kRun || may_have_moved_) {
    turn_back();
  }
}

Suspension::Outcome Suspension::suspend() {
  link_.set_cause(SwapCause::kCommand);
  resume_waits_ = false;
  why_.clear();
  if (suspending()) return promise_ ? outcome_ : expect();
  conclude("it was suspended again meanwhile");
  Outcome outcome = expect();
  phase_ == Phase::kSuspended ? conclude("") : begin();
  return outcome;
}

Suspension::Outcome Suspension::resume() {
  if (!suspending() && promise_) return outcome_;
  conclude("it was resumed meanwhile");
  Outcome outcome = expect();
  if (phase_ == Phase::kSuspended) {
    // The next daemon does not know of this command, but wakes it when it is wanted.
    link_.set_cause(SwapCause::kRoom);
    resume_waits_ = true;
  } else if (!awake()) {
    turn_back();
  }
  if (awake()) conclude("");  // nothing had moved, so tend() has nothing to wait for
  return outcome;
}

void Suspension::doze(SwapCause cause, std::string why) {
  link_.set_cause(cause);
  why_ = std::move(why);
  begin();
}

void Suspension::call_off(SwapCause cause) {
  if (suspending() && phase_ != Phase::kMovingOut && link_.cause() == cause) turn_back();
}

void Suspension::wake() {
  resume_waits_ = false;
  turn_back();
}

void Suspension::await_room(const std::string& obstacle) {
  obstacle_ = obstacle;
  if (!obstacle.empty()) conclude(obstacle + "; it resumes by itself when there is room");
}

void Suspension::end() {
  conclude("it is stopping");
  link_.set_cause(SwapCause::kRoom);
  if (suspending()) turn_back();
}

Presence Suspension::presence() const {
  if (phase_ == Phase::kSuspended) return Presence::kAway;
  if (phase_ == Phase::kResuming) return Presence::kReturning;
  return awake() ? Presence::kAwake : Presence::kLeaving;
}

bool Suspension::has_rested(Duration first, Duration longest, Clock::time_point now) const {
  return failures_ == 0 || now - failed_at_ >= std::min(first * (1 << std::min(failures_ - 1, 16U)), longest);
}

void Suspension::begin() {
  phase_ = Phase::kAwaitingRequests;
  began_ = Clock::now();
}

void Suspension::turn_back() {
  began_ = Clock::now();
  enter(may_have_moved_ ? Phase::kResuming : Phase::kAwake, SwapStep::kRun, kTimeToMove);
}

void Suspension::tend(const Host& host) {
  if (phase_ == Phase::kResuming) return tend_resume(host);
  // A step with nobody to wait for is over at once.
  for (Phase before = Phase::kAwake; suspending() && before != phase_;) {
    before = phase_;
    tend_suspend(host);
  }
}

void Suspension::tend_suspend(const Host& host) {
  const host::SwapTally tally = link_.tally();
  if (tally.deaf) {
    return give_up(host, text("process {} has the guest library of an older release, or could start no thread; start "
                              "it again",
                              *tally.deaf));
  }
  if (phase_ == Phase::kAwaitingRequests) {
    if (!host.has_requests()) return enter(Phase::kCounting, SwapStep::kCount, host.time_to_drain);
    if (Clock::now() - began_ > host.time_for_requests)
      give_up(host, "the gateway still has requests there; try again when they have ended");
  } else if (tally.failure) {
    give_up(host, cause_of(*tally.failure));
  } else if (!tally.awaited) {
    advance(host, tally.movable_bytes);
  } else if (Clock::now() > deadline_) {
    give_up(host, lateness(*tally.awaited, host));
  }
}

// The first count spares a program that cannot fit from being stopped at all, and the second is exact.
void Suspension::advance(const Host& host, std::uint64_t movable_bytes) {
  if (phase_ == Phase::kMovingOut) {
    phase_ = Phase::kSuspended;
    claimed_bytes_ = 0;
    failures_ = 0;
    ++suspends_;
    host.record(Severity::kNormal, "Suspended",
                text("{}{} has moved to the host in {}", why_.empty() ? "" : text("it was suspended {}: ", why_),
                     approximate(movable_bytes), time_taken()));
    return conclude("");
  }
  if (const std::string why = host.why_no_room(movable_bytes); !why.empty()) return give_up(host, why);
  if (phase_ == Phase::kCounting) {
    enter(Phase::kDraining, SwapStep::kDrain, host.time_to_drain);
  } else {
    may_have_moved_ = true;
    link_.set_pinnable_bytes(host.may_pin(movable_bytes) ? movable_bytes : 0);
    enter(Phase::kMovingOut, SwapStep::kMoveOut, kTimeToMove);
  }
  claimed_bytes_ = movable_bytes;
}

std::string Suspension::lateness(pid_t pid, const Host& host) const {
  if (phase_ == Phase::kDraining) {
    return text(
        "process {} did not finish its GPU work or its graph capture within {}; try again, or raise "
        "suspendDrain in the configuration",
        pid, spell(host.time_to_drain));
  }
  return text("process {} did not answer within {}; if it is stopped, send it SIGCONT", pid,
              spell(phase_ == Phase::kCounting ? host.time_to_drain : kTimeToMove));
}

void Suspension::give_up(const Host& host, const std::string& why) {
  turn_back();
  ++failures_;
  failed_at_ = Clock::now();
  host.record(Severity::kWarning, "SuspendFailed", "it was not suspended, and goes on: " + why);
  conclude(why);
}

// The processes keep trying by themselves, so an obstacle ends only the caller's wait.
void Suspension::tend_resume(const Host& host) {
  const host::SwapTally tally = link_.tally();
  if (!tally.awaited && !tally.failure) {
    phase_ = Phase::kAwake;
    awake_since_ = Clock::now();
    may_have_moved_ = false;
    obstacle_.clear();
    host.record(Severity::kNormal, "Resumed", "its memory is back on the GPU after " + time_taken());
    return conclude("");
  }
  if (!tally.failure && Clock::now() < deadline_) return;
  const std::string why = tally.failure ? cause_of(*tally.failure) : lateness(tally.awaited.value_or(0), host);
  if (std::exchange(obstacle_, why) != why) host.record(Severity::kWarning, "ResumeWaits", "its resume waits: " + why);
  conclude(why + ", and it resumes by itself");
}

void Suspension::describe(model::PartitionStatus& status, std::uint64_t moved_bytes) const {
  if (awake()) return;
  using Step = model::SuspensionPhase;
  const Step step = suspending() ? Step::kSuspending : phase_ == Phase::kSuspended ? Step::kSuspended : Step::kResuming;
  status.suspension = {step, moved_bytes, status.memory_used_bytes(), wakes_on_demand(), stranded()};
  if (status.engine) status.engine->ready = false;
  if (suspending()) {
    status.reason = phase_ == Phase::kAwaitingRequests ? "it is suspended once the gateway's requests there have ended"
                                                       : "it is being suspended";
    return;
  }
  // That its engine has ended says more.
  if (status.state == model::State::kFailed || status.state == model::State::kStopped) return;
  status.state = model::State::kSuspended;
  if (step == Step::kResuming || stranded()) {
    status.reason = obstacle_.empty() ? "it is being resumed" : "its resume waits: " + obstacle_;
  } else {
    status.reason = text("{} is on the host, and {} stays on the GPU", approximate(moved_bytes),
                         approximate(status.memory_used_bytes()));
  }
}

void Suspension::enter(Phase phase, SwapStep step, Duration patience) {
  phase_ = phase;
  deadline_ = Clock::now() + patience;
  claimed_bytes_ = 0;
  obstacle_.clear();
  link_.order(step, deadline_ + kDaemonsLead);
}

std::string Suspension::time_taken() const {
  return text("{} ms", std::chrono::round<Duration>(Clock::now() - began_).count());
}

Suspension::Outcome Suspension::expect() { return outcome_ = promise_.emplace().get_future().share(); }

void Suspension::conclude(const std::string& problem) {
  if (promise_) promise_->set_value(problem);
  promise_.reset();
}

}  // namespace tranche::control
