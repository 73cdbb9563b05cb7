#include "guest/compute/fences.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "guest/compute/green.h"
#include "guest/link/driver.h"
#include "guest/link/say.h"
#include "guest/memory/budget.h"
#include "guest/memory/meter.h"

namespace tranche::guest::fences {
namespace {

// A process may have the first few even if they take the partition a little over its cap. Past the second count, or at
// the cap, a fence that is nearly as large as the grant will do.
constexpr std::uint64_t kFenceBytes = 6 * kMiB;
constexpr size_t kFewFences = 4;
constexpr size_t kManyFences = 24;
constexpr size_t kMostFences = 48;

constexpr std::uint64_t kFirstPatienceNs = 250 * kMillisecond;
constexpr std::uint64_t kMostPatienceNs = 2 * kSecond;
constexpr std::uint64_t kFirstRestNs = 500 * kMillisecond;
constexpr std::uint64_t kLongestRestNs = 60 * kSecond;

struct GpuFences {
  std::vector<std::unique_ptr<Fence>> built;
  const Fence* latest = nullptr;
  // After each failure to build one, the next attempt comes later and waits longer.
  std::uint64_t rest_ns = 0;
  std::uint64_t retry_at_ns = 0;
};

struct Fences {
  std::mutex mutex;  // taken after a domain's, a pacer's or a graph's
  std::array<GpuFences, wire::kMaxGpus> by_gpu;
};
constinit Lazy<Fences> fences;

void explain_once(CUresult failure) {
  static constinit std::atomic<bool> said{false};
  if (said.exchange(true)) return;
  say("kernels cannot start because the compute limit of partition %.63s cannot be enforced: "
      "making a green context failed with CUDA error %d",
      partition::grant().name.data(), failure);
}

const Fence* largest_within(const GpuFences& known, wire::FenceMask mask) {
  const Fence* best = nullptr;
  for (const auto& fence : known.built) {
    if (!is_within(fence->mask, mask)) continue;
    if (best == nullptr || std::popcount(fence->mask) > std::popcount(best->mask)) best = fence.get();
  }
  return best;
}

bool has_room(unsigned gpu, size_t built, size_t most) {
  const std::uint64_t used_bytes = wire::used_bytes(partition::ledger(), gpu);
  const bool fits = wire::saturating_add(used_bytes, kFenceBytes) <= partition::grant().gpus[gpu].memory_limit_bytes;
  return built < kFewFences ? !budget::far_over_limit(gpu, kFenceBytes) : built < most && fits;
}

bool will_do(const Fence* part, wire::FenceMask mask, unsigned gpu, size_t built) {
  if (part == nullptr) return false;
  const bool nearly = 8 * std::popcount(part->mask) >= 7 * std::popcount(mask);
  return part->mask == mask || (nearly && !has_room(gpu, built, kManyFences));
}

// CUDA_ERROR_NOT_READY means not yet.
CUresult add(const contexts::Context& context, wire::FenceMask mask, GpuFences& known) {
  const wire::GpuGrant& grant = partition::grant().gpus[context.gpu];
  if (monotonic_ns() < known.retry_at_ns) return CUDA_ERROR_NOT_READY;
  gpus_awaiting_drain |= 1U << context.gpu;  // keeps other threads from adding work meanwhile
  auto fresh = std::make_unique<Fence>(Fence{context.device, mask, nullptr, nullptr});
  CUresult result = CUDA_ERROR_NOT_READY;
  if (has_room(context.gpu, known.built.size(), kMostFences) &&
      green::wait_until_drained(context.root, std::clamp(known.rest_ns, kFirstPatienceNs, kMostPatienceNs))) {
    result = green::build(grant.sm_group_size, *fresh);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) result = CUDA_ERROR_NOT_READY;  // a full card is no worse than a full cap
  }
  if (result == CUDA_SUCCESS) {
    contexts::add({fresh->context, context.root, contexts::Kind::kGreen, context.device, context.gpu});
    meter::measure_growth(context.gpu);
    known.built.push_back(std::move(fresh));
    known.rest_ns = 0;
  } else if (result == CUDA_ERROR_NOT_READY || grant.fence_is_no_limit != 0 || largest_within(known, mask) != nullptr) {
    known.rest_ns = std::clamp(2 * known.rest_ns, kFirstRestNs, kLongestRestNs);
    known.retry_at_ns = monotonic_ns() + known.rest_ns;
    return CUDA_ERROR_NOT_READY;
  }
  return result;
}

}  // namespace

constinit std::atomic<std::uint32_t> gpus_awaiting_drain{0};

CUresult choose(const contexts::Context& context, wire::FenceMask mask, Choice& choice) {
  const Lock lock(fences->mutex);
  GpuFences& known = fences->by_gpu[context.gpu];
  choice = {};
  if (mask != wire::kWholeCard) {
    if (!will_do(largest_within(known, mask), mask, context.gpu, known.built.size())) {
      const CUresult result = add(context, mask, known);
      if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        explain_once(result);
        return result;
      }
      choice.lasting = result == CUDA_SUCCESS;
      if (!choice.lasting) ask_for_turns(wire::saturating_sub(known.retry_at_ns, monotonic_ns()));
    }
    choice.fence = largest_within(known, mask);
    if (choice.fence == nullptr) choice.fence = known.latest;
  }
  known.latest = choice.fence;
  const std::uint32_t bit = 1U << context.gpu;
  gpus_awaiting_drain = (gpus_awaiting_drain & ~bit) | (choice.lasting ? 0 : bit);
  return CUDA_SUCCESS;
}

void prepare(const contexts::Context& context) {
  const Lock lock(fences->mutex);
  GpuFences& known = fences->by_gpu[context.gpu];
  for (const wire::FenceMask mask : {granted(context.gpu), baseline(context.gpu)}) {
    if (mask == wire::kWholeCard || will_do(largest_within(known, mask), mask, context.gpu, known.built.size()))
      continue;
    add(context, mask, known);
  }
  gpus_awaiting_drain &= ~(1U << context.gpu);
}

void ask_for_turns(std::uint64_t for_ns) {
  const std::uint64_t now_ns = monotonic_ns();
  std::atomic<std::uint64_t>& until_ns = partition::slot().unmovable_until_ns;
  const std::uint64_t before_ns = until_ns.load();
  until_ns = std::max(before_ns, wire::saturating_add(now_ns, for_ns));
  if (before_ns < now_ns) partition::notify_daemon(wire::NoticeKind::kActivity);
}

const Fence* find(unsigned gpu, wire::FenceMask mask) {
  const Lock lock(fences->mutex);
  for (const auto& fence : fences->by_gpu[gpu].built) {
    if (fence->mask == mask) return fence.get();
  }
  return nullptr;
}

void drop_all(unsigned gpu) {
  const Lock lock(fences->mutex);
  for (const auto& fence : fences->by_gpu[gpu].built) {
    contexts::remove(fence->context);
    cuda.cuGreenCtxDestroy(fence->green);
  }
  fences->by_gpu[gpu] = {};
  gpus_awaiting_drain &= ~(1U << gpu);
}

}  // namespace tranche::guest::fences
