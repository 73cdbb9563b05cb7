#include "guest/link/gate.h"

#include <pthread.h>

#include <algorithm>

#include "guest/link/devices.h"
#include "guest/link/driver.h"
#include "guest/link/partition.h"
#include "guest/link/say.h"
#include "guest/link/thread.h"
#include "guest/swap/swapper.h"

namespace tranche::guest::gate {
namespace {

constinit const std::atomic<std::uint32_t> unattached{kUnattached};
constinit std::mutex attach_mutex;
constinit std::atomic<CUresult> refusal{CUDA_SUCCESS};

// A client that finds no MPS daemon silently runs without it, taking turns with partitions that were promised
// otherwise. Drivers before CUDA 12.3 cannot tell; the daemon's own check covers those.
CUresult confirm_mps() {
  int enabled = 0;
  if (cuda.cuDeviceGetAttribute(&enabled, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0) != CUDA_SUCCESS) return CUDA_SUCCESS;
  partition::slot().mps = enabled != 0 ? wire::MpsLink::kAttached : wire::MpsLink::kDetached;
  if (enabled != 0 || partition::grant().tier != wire::Tier::kMps) return CUDA_SUCCESS;
  say("CUDA is off in this process because it did not reach the MPS server of partition %.63s; "
      "leave CUDA_MPS_PIPE_DIRECTORY as it is, or pass --isolation timeslice",
      partition::grant().name.data());
  return CUDA_ERROR_MPS_CONNECTION_FAILED;
}

void wait_out_hold() {
  constexpr std::uint64_t kLongestNapNs = 50'000'000;
  for (std::uint32_t seen = bits(); (seen & wire::kGateHeld) != 0; seen = bits()) {
    const std::uint64_t left_ns = wire::saturating_sub(partition::grant().hold_until_ns.load(), monotonic_ns());
    if (left_ns == 0) return;
    nap(seen, std::min(left_ns, kLongestNapNs));
  }
}

}  // namespace

constinit std::atomic<const std::atomic<std::uint32_t>*> word{&unattached};

bool attached() { return word.load(std::memory_order_acquire) != &unattached; }

void nap(std::uint32_t seen, std::uint64_t longest_ns) { futex_wait(*word.load(), seen, longest_ns); }

bool lease_has_run_out() {
  const std::uint64_t until_ns = partition::grant().lease_until_ns.load(std::memory_order_acquire);
  return until_ns != 0 && clock_ns(CLOCK_MONOTONIC_COARSE) > until_ns;
}

CUresult attach(DriverCall init) {
  const partition::Membership membership = partition::open();
  if (membership == partition::Membership::kOutside || attached()) return init();
  if (membership == partition::Membership::kBroken) return CUDA_ERROR_NOT_PERMITTED;
  if (partition::forked_from_guest()) return CUDA_ERROR_NOT_INITIALIZED;
  if (!partition::claim_slot()) return CUDA_ERROR_NOT_PERMITTED;

  const Lock lock(attach_mutex);
  if (attached()) return init();
  TRANCHE_TRY(refusal.load());
  TRANCHE_TRY(devices::initialise_driver(init));
  TRANCHE_TRY(devices::identify());
  refusal = confirm_mps();
  TRANCHE_TRY(refusal.load());
  pthread_atfork(nullptr, nullptr, [] { door::sign = word = &unattached; });
  door::shut();  // until the swapper has read the order
  word.store(&partition::grant().gate, std::memory_order_release);
  swap::start();
  return CUDA_SUCCESS;
}

Verdict pass_slowly() {
  if (!attached()) {
    if (!load_cuda(Load::kAlways)) return {Verdict::kRefuse, CUDA_ERROR_NOT_INITIALIZED};
    if (partition::open() == partition::Membership::kOutside) return {Verdict::kDriver};

    // Before cuInit the driver refuses by itself. If something initialised it unseen, the limits start now.
    int count = 0;
    if (cuda.cuDeviceGetCount(&count) != CUDA_SUCCESS) return {Verdict::kDriver};
    const CUresult result = attach([] { return CUDA_SUCCESS; });
    if (result != CUDA_SUCCESS) return {Verdict::kRefuse, result};
  }
  wait_out_hold();
  const CUresult error = door::wait();
  return {error == CUDA_SUCCESS ? Verdict::kHook : Verdict::kRefuse, error};
}

}  // namespace tranche::guest::gate
