// A lane is one of the program's streams, its *home*, together with a *twin* of it on each fence that it has run on.
//
// Kernels go to the twin. Everything else stays at home, where events, captures, callbacks and pools keep the driver's
// own meaning. An event bridges the two only when work changes sides, so a run of kernels pays nothing for it.
//
// A twin cannot be a blocking stream, so the implicit order between the legacy stream and the blocking streams is kept
// here as well: before a call on one of them, its home waits for the twins of the others.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "guest/compute/fences.h"
#include "guest/compute/pacer.h"

namespace tranche::guest {

struct Lane;

// The lanes of one context.
struct Domain {
  explicit Domain(const contexts::Context& of) : context(of) {}

  const contexts::Context context;
  std::mutex mutex;  // guards all that is not atomic in the domain and its lanes; taken after the lane table's
  std::vector<std::unique_ptr<Lane>> lanes;
  Lane* legacy = nullptr;
  std::vector<CUevent> orphans;  // follow the work of destroyed streams; guarded by the lane table's lock
  std::atomic<std::uint64_t> legacy_calls{0};
  std::atomic<std::uint64_t> blocking_calls{0};
  std::atomic<std::uint64_t> twin_launches{0};
};

struct Twin {
  const fences::Fence* fence;
  CUstream stream;
  std::atomic<wire::FenceMask> serves{wire::kWholeCard};  // the latest grant for which its fence is the lasting choice
  std::atomic<std::uint64_t> launches{0};
  std::uint64_t seen_by_home = 0;  // launches that the home stream waits for
  std::uint64_t seen_by_legacy = 0;
};

// Calls are counted after they reach the driver, so a bridge that raced with one is found stale by the next call.
struct Lane {
  enum class Kind { kLegacy, kBlocking, kNonBlocking };

  // Launches set the first two. The thread that watches activity steps through the others.
  enum class Stage : std::uint8_t { kLaunching, kLaunched, kInFlight, kIdle };

  Lane(Domain& in, CUstream stream, Kind as, pid_t owner)
      : domain(in), home(stream), kind(as), thread(owner), pacer(in.context.handle) {}

  // Makes home wait for all twin work that a call on it must follow.
  CUresult enter_home() {
    return joined_at_.load() == domain.twin_launches.load() && !fences::awaiting_drain() ? CUDA_SUCCESS : join();
  }
  void called_at_home();

  // Finds the twin that the next kernel goes to, and makes it wait for home. There is none, and home is ready, when
  // the stream is being captured, the grant is the whole card, or the context cannot be fenced.
  CUresult enter_twin(Twin*& twin) {
    const wire::FenceMask mask = fences::granted(domain.context.gpu);
    twin = nullptr;
    if (fences::awaiting_drain()) return bridge(mask, twin);
    if (mask == wire::kWholeCard) return enter_home();
    twin = current_.load(std::memory_order_acquire);
    const bool ready =
        twin != nullptr && twin->serves.load() == mask && bridged_at_.load(std::memory_order_acquire) == stamp();
    return ready ? CUDA_SUCCESS : bridge(mask, twin);
  }
  void launched_on(Twin& twin);

  std::vector<CUstream> unjoined_twins();

  // Asks the driver, from any thread. While a capture is open there is no telling.
  std::optional<bool> has_work_in_flight();

  // The program changed the stream's attributes.
  void copy_attributes();

  // These need the domain's lock.
  CUresult join_own_twins();
  void dismantle();

  Domain& domain;
  CUstream home;
  const Kind kind;
  pid_t thread;  // the owner of a per-thread stream, which only that thread can name; otherwise 0
  std::atomic<std::uint64_t> serial{0};  // tells its stream from every other that there has been
  std::atomic<Stage> stage{Stage::kIdle};
  Pacer pacer;

 private:
  // Counts the calls on the streams that this one implicitly follows.
  std::uint64_t calls_on_others() const {
    if (kind == Kind::kNonBlocking) return 0;
    return (kind == Kind::kLegacy ? domain.blocking_calls : domain.legacy_calls).load();
  }

  // Changes with every call that this lane's twin would have to wait for.
  std::uint64_t stamp() const {
    const std::uint64_t own = home_calls_.load();
    return own + calls_on_others();
  }

  void count_call();
  CUresult bridge(wire::FenceMask mask, Twin*& twin);
  CUresult twin_on(const fences::Fence& fence, Twin*& twin);
  CUresult join();
  CUresult join_all();
  CUresult order(CUstream earlier, CUstream later);

  std::vector<std::unique_ptr<Twin>> twins_;
  std::atomic<Twin*> current_{nullptr};
  std::atomic<std::uint64_t> home_calls_{0};
  std::atomic<std::uint64_t> bridged_at_{0};
  std::atomic<std::uint64_t> joined_at_{0};  // the domain's twin launches that home need not wait for again
  std::uint64_t others_joined_at_ = 0;
  CUevent event_ = nullptr;
};

}  // namespace tranche::guest
