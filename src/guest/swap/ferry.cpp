#include "guest/swap/ferry.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <optional>
#include <vector>

#include "guest/link/driver.h"
#include "guest/link/thread.h"
#include "guest/swap/cores.h"

namespace tranche::guest::swap::ferry {
namespace {

// A thread fills fresh small pages at about a twentieth of the rate of PCIe 5.
constexpr unsigned kLargestCrew = 16;
constexpr unsigned kSpareCores = 2;  // for the pump and for a neighbour
constexpr std::uint64_t kBytesPerThread = 64 * kMiB;

// Wakes those who wait for a change that was made under the crossing's lock.
class Bell {
 public:
  std::uint32_t rings() const { return rings_; }
  void wait(std::uint32_t seen) const { futex_wait(rings_, seen, kSecond); }
  void ring(int waiters = INT_MAX) {
    ++rings_;
    syscall(SYS_futex, &rings_, FUTEX_WAKE, waiters);
  }

 private:
  std::atomic<std::uint32_t> rings_{0};
};

// A slot, with the chunk that it is carrying.
struct Trip {
  const Ring::Slot* slot;
  size_t load = 0;
  size_t offset = 0;
  size_t bytes = 0;
  bool direct = false;  // the slot is only its place in the line
};

// The pump or the crew. Slots go back and forth between the two, in any order, so a thread that loses its core holds
// up only its own chunk. The side at which the data starts gives each slot its next chunk.
struct Side {
  std::vector<Trip> waiting;
  Bell bell;
};

class Crossing {
 public:
  Crossing(const Ring& ring, const Tuning& tuning, Direction direction, std::span<const Load> loads, const Steps& steps,
           std::span<std::byte> pinned)
      : ring_(ring),
        tuning_(tuning),
        to_host_(direction == Direction::kToHost),
        loads_(loads),
        steps_(steps),
        pinned_(pinned),
        addresses_(loads.size()) {
    for (const Load& load : loads) bytes_left_.push_back(load.size());
    for (std::vector<Trip>* trips : {&pump_.waiting, &crew_.waiting, &in_flight_}) trips->reserve(ring.slots().size());
    for (const Ring::Slot& slot : ring.slots()) source().waiting.push_back({&slot});
  }

  CUresult run() {
    const ContextScope scope(ring_.context());
    TRANCHE_TRY(scope.result());
    has_pump_ = spawn<&Crossing::run_pump>();
    for (unsigned i = 0; i < tuning_.crew && spawn<&Crossing::run_crew>(); ++i) has_crew_ = true;
    end(take_steps());
    for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
    for (CUstream stream : ring_.streams()) cuda.cuStreamSynchronize(stream);
    return result_;
  }

 private:
  Side& source() { return to_host_ ? pump_ : crew_; }

  // The thread inherits this one's blocked signals.
  template <void (Crossing::*Body)()>
  bool spawn() {
    const auto start = [](void* crossing) -> void* {
      (static_cast<Crossing*>(crossing)->*Body)();
      return nullptr;
    };
    pthread_t thread{};
    if (pthread_create(&thread, nullptr, start, this) != 0) return false;
    threads_.push_back(thread);
    return true;
  }

  void end(CUresult result) {
    {
      const Lock lock(mutex_);
      if (over_) return;
      result_ = result;
      over_ = true;
    }
    for (Bell* bell : {&pump_.bell, &crew_.bell, &arrivals_}) bell->ring();
  }

  std::optional<Trip> take(Side& side) {
    const Lock lock(mutex_);
    const bool is_source = &side == &source();
    if (side.waiting.empty() || (is_source && next_load_ == loads_ready_)) return std::nullopt;
    Trip trip = side.waiting.front();
    side.waiting.erase(side.waiting.begin());
    if (!is_source) return trip;
    const size_t rest = loads_[next_load_].size() - next_offset_;
    const std::byte* host = loads_[next_load_].data() + next_offset_;
    const size_t into_pinned =
        reinterpret_cast<std::uintptr_t>(host) - reinterpret_cast<std::uintptr_t>(pinned_.data());
    const bool direct = into_pinned < pinned_.size();
    const size_t most = ring_.slot_bytes() - (direct ? into_pinned % ring_.slot_bytes() : 0);
    trip = {trip.slot, next_load_, next_offset_, std::min(rest, most), direct};
    next_offset_ = trip.bytes == rest ? 0 : next_offset_ + trip.bytes;
    if (trip.bytes == rest) ++next_load_;
    return trip;
  }

  void hand_to(Side& side, const Trip& trip) {
    std::unique_lock lock(mutex_);
    side.waiting.push_back(trip);
    const bool load_has_arrived = &side == &source() && (bytes_left_[trip.load] -= trip.bytes) == 0;
    lock.unlock();
    side.bell.ring(1);
    if (load_has_arrived) arrivals_.ring();
  }

  std::byte* on_host(const Trip& trip) const { return loads_[trip.load].data() + trip.offset; }

  CUresult start_transfer(const Trip& trip) {
    CUstream stream = ring_.streams()[transfers_++ % ring_.streams().size()];
    const CUdeviceptr address = addresses_[trip.load] + trip.offset;
    std::byte* pinned = trip.direct ? on_host(trip) : trip.slot->pages.data();
    TRANCHE_TRY(to_host_ ? cuda.cuMemcpyDtoHAsync_v2(pinned, address, trip.bytes, stream)
                         : cuda.cuMemcpyHtoDAsync_v2(address, pinned, trip.bytes, stream));
    in_flight_.push_back(trip);
    return cuda.cuEventRecord(trip.slot->event, stream);
  }

  CUresult finish_transfer() {
    const Trip trip = in_flight_.front();
    in_flight_.erase(in_flight_.begin());
    TRANCHE_TRY(cuda.cuEventSynchronize(trip.slot->event));
    hand_to(crew_, trip);
    return CUDA_SUCCESS;
  }

  // These two return false if there was nothing to do.
  bool pump() {
    const std::optional<Trip> trip = in_flight_.size() < tuning_.in_flight ? take(pump_) : std::nullopt;
    if (!trip && in_flight_.empty()) return false;
    CUresult result = CUDA_ERROR_NOT_READY;
    if (steps_.goes_on()) result = trip ? start_transfer(*trip) : finish_transfer();
    if (result != CUDA_SUCCESS) end(result);
    return true;
  }

  bool copy() {
    const std::optional<Trip> trip = take(crew_);
    if (!trip) return false;
    if (!trip->direct) copy_chunk(*trip);
    hand_to(pump_, *trip);
    return true;
  }

  void copy_chunk(const Trip& trip) const {
    std::byte* host = on_host(trip);
    std::byte* pinned = trip.slot->pages.data();
    if (to_host_ && tuning_.populates) populate(host, trip.bytes);
    const auto [to, from] = to_host_ ? std::pair(host, pinned) : std::pair(pinned, host);
    tuning_.streams ? stream_pages(to, from, trip.bytes) : void(std::memcpy(to, from, trip.bytes));
  }

  void work_until_over(const Bell& bell, bool (Crossing::*work)()) {
    for (std::uint32_t seen = bell.rings(); !over_; seen = bell.rings()) {
      if (!(this->*work)()) bell.wait(seen);
    }
  }

  void run_pump() {
    const ContextScope scope(ring_.context());
    scope.result() == CUDA_SUCCESS ? work_until_over(pump_.bell, &Crossing::pump) : end(scope.result());
  }

  // A batch thread that wakes never takes the core from one that is running.
  void run_crew() {
    const sched_param no_priority{};
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
    work_until_over(crew_.bell, &Crossing::copy);
  }

  void make_ready() {
    std::unique_lock lock(mutex_);
    const bool was_awaited = next_load_ == loads_ready_++;
    lock.unlock();
    if (was_awaited) source().bell.ring();
  }

  bool has_arrived(size_t load) {
    const Lock lock(mutex_);
    return bytes_left_[load] == 0;
  }

  // A process that can start no more threads must still get its memory back, so the caller stands in for them.
  void await(size_t load) {
    for (std::uint32_t seen = arrivals_.rings(); !over_ && !has_arrived(load); seen = arrivals_.rings()) {
      if (has_pump_ && has_crew_) {
        arrivals_.wait(seen);
      } else if ((has_pump_ || !pump()) && (has_crew_ || !copy())) {
        sleep_for(50 * kMicrosecond);
      }
    }
  }

  CUresult take_steps() {
    for (size_t load = 0; load < loads_.size() && !over_; ++load) {
      TRANCHE_TRY(steps_.before(load, addresses_[load]));
      make_ready();
    }
    for (size_t load = 0; load < loads_.size(); ++load) {
      await(load);
      if (over_) break;
      TRANCHE_TRY(steps_.after(load));
    }
    return CUDA_SUCCESS;
  }

  const Ring& ring_;
  const Tuning& tuning_;
  const bool to_host_;
  const std::span<const Load> loads_;
  const Steps& steps_;
  const std::span<std::byte> pinned_;
  std::vector<CUdeviceptr> addresses_;  // each is written before its load is ready

  std::mutex mutex_;  // guards this group; nothing else is taken while it is held
  Side pump_;
  Side crew_;
  size_t loads_ready_ = 0;
  size_t next_load_ = 0;
  size_t next_offset_ = 0;
  std::vector<size_t> bytes_left_;
  Bell arrivals_;
  CUresult result_ = CUDA_SUCCESS;
  std::atomic<bool> over_{false};

  // The pump's own.
  std::vector<Trip> in_flight_;
  size_t transfers_ = 0;

  // The caller's own.
  std::vector<pthread_t> threads_;
  bool has_pump_ = false;
  bool has_crew_ = false;
};

}  // namespace

Tuning tuning_for(std::uint64_t bytes) {
  const unsigned cores = std::max(usable_cores(), kSpareCores + 1) - kSpareCores;
  return {.crew = static_cast<unsigned>(
              std::clamp<std::uint64_t>(bytes / kBytesPerThread, 1, std::min(cores, kLargestCrew)))};
}

CUresult carry(const Ring& ring, const Tuning& tuning, Direction direction, std::span<const Load> loads,
               const Steps& steps, std::span<std::byte> pinned) {
  return Crossing(ring, tuning, direction, loads, steps, pinned).run();
}

}  // namespace tranche::guest::swap::ferry
