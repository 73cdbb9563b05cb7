// Takes one partition's memory off its GPUs and brings it back, with all of its processes in step.
//
// It belongs to the reconciler's thread, and never waits. All that the next daemon needs is the order and its cause, in
// the grant. The partition's room on the card is its own until the suspend is over, and again from wake().
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>

#include "host/swap_link.h"
#include "model/partition.h"
#include "policy/memory/holder.h"

namespace tranche::control {

class Suspension {
 public:
  // What one step needs of the reconciler.
  struct Host {
    std::uint64_t moved_bytes;  // by the ledger
    Duration time_to_drain;
    Duration time_for_requests;
    std::function<bool()> has_requests;                           // from the gateway, or a health check
    std::function<std::string(std::uint64_t bytes)> why_no_room;  // on the host, or nothing
    std::function<bool(std::uint64_t bytes)> may_pin;             // a copy of that size, and keep it
    std::function<void(model::Severity, const std::string& reason, const std::string& message)> record;
  };
  using Outcome = std::shared_future<std::string>;  // what went wrong, or nothing

  explicit Suspension(host::SwapLink& link) : link_(link) {}

  // Carries on where an earlier daemon left off. A suspend that had moved nothing yet is called off.
  void adopt(const Host& host);

  // The commands. Each may be repeated, and overrules the other. tend() does the work.
  Outcome suspend();
  Outcome resume();
  void tend(const Host& host);

  // A suspend of the daemon's own, which ends on demand. `why` completes "it was suspended ...".
  void doze(wire::SwapCause cause, std::string why);
  // Gives up such a one, unless memory has begun to move.
  void call_off(wire::SwapCause cause);

  // For one that is suspended, once it has its room, or while it waits for that. No obstacle means that it comes soon.
  void wake();
  void await_room(const std::string& obstacle);

  // For a partition that is stopping. Its processes may have something to save, so from now on it wakes on demand.
  void end();

  bool awake() const { return phase_ == Phase::kAwake; }
  policy::memory::Presence presence() const;
  bool wakes_on_demand() const { return link_.cause() != wire::SwapCause::kCommand; }
  bool resume_waits() const { return resume_waits_; }
  bool stranded() const { return phase_ == Phase::kSuspended && !obstacle_.empty(); }
  Clock::time_point awake_since() const { return awake_since_; }
  std::uint64_t suspends() const { return suspends_; }  // that have succeeded
  // Whether the rest after a failed suspend is over. It doubles with each failure in a row.
  bool has_rested(Duration first, Duration longest, Clock::time_point now) const;
  // Of the host's memory, from before it is taken. Afterwards the ledger has the figure.
  std::uint64_t claimed_bytes() const { return claimed_bytes_; }
  void describe(model::PartitionStatus& status, std::uint64_t moved_bytes) const;

 private:
  enum class Phase { kAwake, kAwaitingRequests, kCounting, kDraining, kMovingOut, kSuspended, kResuming };

  bool suspending() const { return presence() == policy::memory::Presence::kLeaving; }
  void begin();
  void turn_back();
  void enter(Phase phase, wire::SwapStep step, Duration patience);
  void tend_suspend(const Host& host);
  void advance(const Host& host, std::uint64_t movable_bytes);
  std::string lateness(pid_t pid, const Host& host) const;
  void give_up(const Host& host, const std::string& why);
  void tend_resume(const Host& host);
  std::string time_taken() const;
  Outcome expect();
  void conclude(const std::string& problem);

  host::SwapLink& link_;
  Phase phase_ = Phase::kAwake;
  Clock::time_point began_ = Clock::now();  // the suspend or the resume
  Clock::time_point deadline_;
  Clock::time_point awake_since_ = Clock::now();
  bool may_have_moved_ = false;  // since it was last awake
  bool resume_waits_ = false;
  std::uint64_t claimed_bytes_ = 0;
  std::string why_;       // of a suspend of the daemon's own
  std::string obstacle_;  // to a resume, as last reported
  unsigned failures_ = 0;
  std::uint64_t suspends_ = 0;
  Clock::time_point failed_at_;
  std::optional<std::promise<std::string>> promise_;
  Outcome outcome_;
};

}  // namespace tranche::control
