// The daemon's side of wire/swap.h, for one partition.
#pragma once

#include <algorithm>
#include <optional>

#include "host/shared_page.h"
#include "wire/swap.h"

namespace tranche::host {

// How far the processes are with the latest order. The PIDs are as the ledger has them, and only for messages.
struct SwapTally {
  struct Failure {
    pid_t pid;
    wire::SwapAnswer answer;
  };
  std::optional<pid_t> deaf;     // one that takes no orders
  std::optional<pid_t> awaited;  // one that has yet to answer
  std::optional<Failure> failure;
  std::uint64_t movable_bytes = 0;  // of those that have answered
};

// For any thread, but only the reconciler's gives orders.
class SwapLink {
 public:
  SwapLink(const SharedPage& grant, const SharedPage& ledger) : grant_(grant), ledger_(ledger) {}

  wire::SwapStep step() const;
  void order(wire::SwapStep step, Clock::time_point drain_until = {});
  SwapTally tally() const;

  wire::SwapCause cause() const;
  void set_cause(wire::SwapCause cause);

  // Grant::pinnable_bytes, which is set before the order to move out.
  std::uint64_t pinnable_bytes() const;
  void set_pinnable_bytes(std::uint64_t bytes);
  // What the processes can honestly have pinned: they keep an earlier copy if a resume overtakes that order.
  std::uint64_t most_pinned_bytes() const { return std::max(pinnable_bytes(), earlier_pinnable_bytes_); }

  // From now on the processes say when they last made a CUDA call.
  void ask_for_reports();

 private:
  const SharedPage& grant_;
  const SharedPage& ledger_;
  std::uint64_t earlier_pinnable_bytes_ = 0;  // the most, and only for the reconciler's thread
};

}  // namespace tranche::host
