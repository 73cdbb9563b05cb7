#include "guest/memory/budget.h"

#include <algorithm>

#include "guest/link/partition.h"
#include "guest/memory/ipc.h"
#include "guest/memory/meter.h"
#include "guest/memory/pools.h"
#include "guest/memory/retire.h"

namespace tranche::guest::budget {
namespace {

// Near the cap a stale figure matters, so it may be less old.
constexpr std::uint64_t kNearCapBytes = 256 * kMiB;
constexpr std::uint64_t kMaxAgeNearCapNs = 1'000'000;

constexpr std::uint64_t kToleratedOvershootBytes = 32 * kMiB;

}  // namespace

CUresult charge(unsigned gpu, account::Kind kind, std::uint64_t bytes, DriverCall call) {
  const std::optional<CUresult> result = try_charge(gpu, kind, bytes, call);
  return result ? *result : refuse();
}

std::optional<CUresult> try_charge(unsigned gpu, account::Kind kind, std::uint64_t bytes, DriverCall call) {
  ipc::inherit_orphans();
  const std::uint64_t room = account::room(gpu);
  meter::measure_if_older(gpu, wire::saturating_sub(room, bytes) < kNearCapBytes ? kMaxAgeNearCapNs : meter::kMaxAgeNs);

  // The driver takes memory unasked, as for a neighbour's context or fence, so an allowance can be more than the card
  // still has. The daemon then counts again, and calls in a loan if it must.
  bool card_was_full = false;
  for (const bool reclaimed : {false, true}) {
    if (reclaimed) reclaim(gpu);
    account::Change change(gpu);
    if (!change.try_reserve(bytes, kind, card_was_full)) continue;
    const CUresult result = call();
    card_was_full = result == CUDA_ERROR_OUT_OF_MEMORY && account::has_allowance(gpu);
    if (card_was_full && !reclaimed) continue;
    TRANCHE_TRY(result);
    change.commit(kind, bytes);
    return CUDA_SUCCESS;
  }
  return std::nullopt;
}

CUresult charge_measured(unsigned gpu, std::uint64_t estimate, DriverCall call, FunctionRef<void()> undo) {
  meter::measure_if_older(gpu, meter::kMaxAgeNs);
  const std::uint64_t before = account::held(gpu, account::Kind::kDriver);
  TRANCHE_TRY(charge(gpu, account::Kind::kDriver, estimate, call));
  meter::measure_growth(gpu);
  if (account::held(gpu, account::Kind::kDriver) <= before || !account::over_limit(gpu)) return CUDA_SUCCESS;

  reclaim(gpu);
  if (!account::over_limit(gpu)) return CUDA_SUCCESS;
  undo();
  account::set(gpu, account::Kind::kDriver, before);
  meter::measure(gpu);
  return refuse();
}

CUresult charge_later(unsigned gpu, DriverCall call) {
  if (far_over_limit(gpu)) {
    reclaim(gpu);
    if (far_over_limit(gpu)) return refuse();
  }
  // Some libraries look a kernel up before every launch, so only a call slow enough to have loaded one is measured.
  constexpr std::uint64_t kLoadNs = 50'000;
  const std::uint64_t began_ns = monotonic_ns();
  const CUresult result = call();
  meter::invalidate(gpu);
  if (monotonic_ns() - began_ns > kLoadNs) meter::measure(gpu);
  return result;
}

void reclaim(unsigned gpu) {
  partition::reap_dead_processes();
  ipc::inherit_orphans();
  retire::sweep();
  pools::trim(gpu);
  meter::measure(gpu);
}

CUresult refuse() {
  ++partition::ledger().refusals;
  return CUDA_ERROR_OUT_OF_MEMORY;
}

bool far_over_limit(unsigned gpu, std::uint64_t more_bytes) {
  const std::uint64_t most = std::max(account::limit(gpu), partition::grant().gpus[gpu].memory_tolerated_bytes.load());
  const std::uint64_t use = wire::saturating_add(account::partition_use(gpu), more_bytes);
  return wire::saturating_sub(use, most) > kToleratedOvershootBytes;
}

}  // namespace tranche::guest::budget
