// Knows how much GPU time one lane has in flight, so that its next launch can wait until that is little.
//
// Launches are grouped into batches of about half a window by their remembered costs, and an event follows each batch.
// A launch whose cost is unknown or stale is a batch of its own, between two timed events.
#pragma once

#include <array>

#include "guest/compute/costs.h"
#include "guest/link/support.h"

namespace tranche::guest {

// For any thread.
class Pacer {
 public:
  explicit Pacer(CUcontext context) : context_(context) {}

  // These return false if they gave up. Work that shows no progress may be waiting for the very launch that is held
  // back, so each time-out lets some through: eight times as many as the last, after twice the wait.
  bool wait_for_room(std::uint64_t window_ns);
  bool drain(FunctionRef<bool()> while_needed);

  // `stream` is the one that `call` launches on.
  CUresult launch(CUstream stream, costs::Key key, std::uint64_t window_ns, DriverCall call);

  // Leaves out the last launches, of less than half a window, that no event follows yet.
  bool has_unfinished_batch();

  // Before the lane's streams or context go.
  void clear();

 private:
  struct Load {
    std::uint64_t least_ns = 0;
    std::uint64_t likely_ns = 0;
  };
  struct Batch {
    Load load;
    std::uint64_t launched_at_ns = 0;
    std::optional<costs::Key> timed;
    CUevent done = nullptr;  // each is made on first use, and kept
    CUevent began = nullptr;
    CUevent ended = nullptr;

    CUevent last_event() const { return timed ? ended : done; }
  };
  static constexpr unsigned kMostBatches = 64;

  bool wait(std::uint64_t window_ns, FunctionRef<bool()> while_needed);

  // These need the lock.
  Batch& batch(unsigned index) { return batches_[(oldest_ + index) % kMostBatches]; }
  std::optional<costs::Cost> recall(costs::Key& key);
  bool record(CUevent& event, unsigned flags);
  void close_batch(std::optional<costs::Key> timed);
  bool reap(std::uint64_t now_ns, bool watched);
  std::uint64_t remaining_ns(std::uint64_t now_ns);

  CUcontext context_;
  std::mutex mutex_;           // held across the launch; taken before a graph's
  CUstream stream_ = nullptr;  // of the latest launch, which follows all earlier ones
  std::array<Batch, kMostBatches> batches_;
  unsigned oldest_ = 0;
  unsigned count_ = 0;
  Load open_;                          // launched since the last event
  Load in_flight_;                     // the batches and the open one
  std::uint64_t progress_at_ns_ = 0;   // the oldest batch did not start before it
  std::array<costs::Key, 2> trail_{};  // the latest launches, latest first
  unsigned doubts_ = 0;                // launches to be timed because the costs were wrong
  unsigned passes_ = 0;
  unsigned time_outs_ = 0;  // since the last progress
};

}  // namespace tranche::guest
