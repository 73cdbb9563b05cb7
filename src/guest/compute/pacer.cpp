#include "guest/compute/pacer.h"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "guest/compute/time_account.h"
#include "guest/link/driver.h"
#include "guest/link/thread.h"
#include "wire/ledger.h"

namespace tranche::guest {
namespace {

using wire::saturating_sub;

constexpr std::uint64_t kPatienceNs = 250 * kMillisecond;      // beyond twice what the work is known to take
constexpr unsigned kMostTimeOuts = 5;                          // that make a difference
constexpr unsigned kMostLaunchesInWindow = 64;                 // bounds the harm when short kernels turn long
constexpr std::uint64_t kMostLeastCostNs = 16 * kMicrosecond;  // so that a wide window holds more launches
constexpr unsigned kTimedAfterOverrun = 8;
constexpr std::uint64_t kLongKernelNs = 100 * kMicrosecond;

// A sleep can overrun by several hundred microseconds, and the GPU would idle meanwhile.
constexpr std::uint64_t kSpinNs = 2 * kMillisecond;
constexpr std::uint64_t kNapNs = 200 * kMicrosecond;

void pause_between_polls(std::uint64_t waited_ns) {
  if (waited_ns > kSpinNs) return sleep_for(kNapNs);
  // Polling takes a lock of the driver's, which the program's other threads need too.
  for (const std::uint64_t until_ns = monotonic_ns() + 5 * kMicrosecond; monotonic_ns() < until_ns;) sched_yield();
}

}  // namespace

bool Pacer::record(CUevent& event, unsigned flags) {
  if (event == nullptr) {
    const RelaxedCapture relaxed;
    const ContextScope scope(context_);
    if (cuda.cuEventCreate(&event, flags) != CUDA_SUCCESS) return false;
  }
  return cuda.cuEventRecord(event, stream_) == CUDA_SUCCESS;
}

void Pacer::close_batch(std::optional<costs::Key> timed) {
  if (open_.likely_ns == 0 || count_ == kMostBatches) return;
  Batch& next = batch(count_);
  if (!(timed ? record(next.ended, 0) : record(next.done, CU_EVENT_DISABLE_TIMING))) return;
  next.load = std::exchange(open_, {});
  next.timed = timed;
  next.launched_at_ns = monotonic_ns();
  if (count_++ == 0) progress_at_ns_ = next.launched_at_ns;
}

// `watched` means that this thread was already waiting, and so did nothing to make the work finish.
bool Pacer::reap(std::uint64_t now_ns, bool watched) {
  const RelaxedCapture relaxed;
  const unsigned before = count_;
  // Any error ends a batch too: the program gets it from its own next call.
  for (; count_ != 0 && cuda.cuEventQuery(batch(0).last_event()) != CUDA_ERROR_NOT_READY; --count_) {
    const Batch& finished = batch(0);
    float took_ms = 0;
    if (finished.timed && cuda.cuEventElapsedTime(&took_ms, finished.began, finished.ended) == CUDA_SUCCESS) {
      costs::learn(*finished.timed, static_cast<std::uint64_t>(std::max(took_ms, 0.0F) * kMillisecond),
                   watched && !time_account::launch_was_held_since(finished.launched_at_ns));
    } else if (watched && now_ns - progress_at_ns_ > 2 * finished.load.likely_ns) {
      doubts_ = kTimedAfterOverrun;
    }
    in_flight_.least_ns -= finished.load.least_ns;
    in_flight_.likely_ns -= finished.load.likely_ns;
    progress_at_ns_ = now_ns;
    oldest_ = (oldest_ + 1) % kMostBatches;
  }
  if (count_ == before) return false;
  passes_ = time_outs_ = 0;
  time_account::note_finished_work();
  return true;
}

// The part of the oldest batch that should have run by now is left out, so that one long kernel is followed by the next
// just in time.
std::uint64_t Pacer::remaining_ns(std::uint64_t now_ns) {
  if (count_ == 0) return 0;
  const std::uint64_t run_ns = std::min(saturating_sub(now_ns, progress_at_ns_), batch(0).load.likely_ns - 1);
  return in_flight_.likely_ns - run_ns;
}

bool Pacer::wait(std::uint64_t window_ns, FunctionRef<bool()> while_needed) {
  std::uint64_t since_ns = monotonic_ns();
  do {
    const std::uint64_t now_ns = monotonic_ns();
    {
      const Lock lock(mutex_);
      if (reap(now_ns, now_ns - since_ns > kSpinNs)) since_ns = now_ns;
      if (remaining_ns(now_ns) <= window_ns && count_ < kMostBatches - 1) return true;
      if (passes_ == 0 && now_ns - since_ns > (kPatienceNs << time_outs_) + 2 * batch(0).load.least_ns) {
        passes_ = 1U << 3 * time_outs_;
        time_outs_ = std::min(time_outs_ + 1, kMostTimeOuts);
      }
      if (passes_ != 0) {
        --passes_;
        return false;
      }
    }
    pause_between_polls(now_ns - since_ns);
  } while (while_needed());
  return true;
}

bool Pacer::wait_for_room(std::uint64_t window_ns) {
  {
    const Lock lock(mutex_);
    if (in_flight_.likely_ns <= window_ns && count_ < kMostBatches - 1) return true;
  }
  return wait(window_ns, [] { return true; });
}

bool Pacer::drain(FunctionRef<bool()> while_needed) {
  {
    const Lock lock(mutex_);
    close_batch(std::nullopt);
  }
  return wait(0, while_needed);
}

// One matrix kernel with one grid serves problems of many sizes, and the GPU idles whenever the next launch waits for a
// longer one. In a loop, the launches that come before tell them apart.
std::optional<costs::Cost> Pacer::recall(costs::Key& key) {
  const std::array trail = std::exchange(trail_, {key, trail_[0]});
  const std::optional<costs::Cost> cost = costs::recall(key);
  if (!cost || cost->likely_ns < kLongKernelNs) return cost;
  key = mix(mix(key, trail[0]), trail[1]);
  return costs::recall(key);
}

CUresult Pacer::launch(CUstream stream, costs::Key key, std::uint64_t window_ns, DriverCall call) {
  const Lock lock(mutex_);
  stream_ = stream;
  const std::uint64_t batch_ns = window_ns / 2 + 1;
  const costs::Cost cost = recall(key).value_or(costs::Cost{0, batch_ns, true});
  bool timed = cost.due || doubts_ != 0;
  if (timed) {
    doubts_ -= doubts_ != 0 ? 1 : 0;
    close_batch(std::nullopt);
    timed = count_ < kMostBatches && record(batch(count_).began, 0);
  }
  TRANCHE_TRY(call());

  const std::uint64_t likely_ns =
      std::max(cost.likely_ns, std::min(window_ns / kMostLaunchesInWindow + 1, kMostLeastCostNs));
  for (Load* load : {&open_, &in_flight_}) {
    load->least_ns += cost.least_ns;
    load->likely_ns += likely_ns;
  }
  if (timed || open_.likely_ns >= batch_ns) {
    close_batch(timed ? std::optional(key) : std::nullopt);
    time_account::expect_work_for(2 * in_flight_.least_ns);
  }
  return CUDA_SUCCESS;
}

bool Pacer::has_unfinished_batch() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return true;
  return count_ != 0 && cuda.cuEventQuery(batch(count_ - 1).last_event()) == CUDA_ERROR_NOT_READY;
}

void Pacer::clear() {
  const Lock lock(mutex_);
  for (Batch& old : batches_) {
    for (CUevent event : {old.done, old.began, old.ended}) {
      if (event != nullptr) cuda.cuEventDestroy_v2(event);
    }
    old = {};
  }
  count_ = 0;
  open_ = in_flight_ = {};
}

}  // namespace tranche::guest
