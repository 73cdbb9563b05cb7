#include "guest/compute/fences.h"

#include <memory>
#include <vector>

#include "guest/link/driver.h"
#include "guest/link/say.h"
#include "guest/memory/meter.h"

namespace tranche::guest::fences {
namespace {

constexpr unsigned kMaxUnits = 64;

struct Fences {
  std::mutex mutex;  // taken after a domain's or a graph's
  std::vector<std::unique_ptr<Fence>> all;
};
constinit Lazy<Fences> fences;

CUresult describe(CUdevice device, unsigned group_size, wire::FenceMask mask, CUdevResourceDesc& description) {
  CUdevResource card{};
  TRANCHE_TRY(cuda.cuDeviceGetDevResource(device, &card, CU_DEV_RESOURCE_TYPE_SM));
  std::vector<CUdevResource> units(kMaxUnits);
  CUdevResource left_over{};
  unsigned count = kMaxUnits - 1;
  TRANCHE_TRY(cuda.cuDevSmResourceSplitByCount(units.data(), &count, &card, &left_over, 0, group_size));
  if (left_over.type == CU_DEV_RESOURCE_TYPE_SM && left_over.sm.smCount != 0) units[count++] = left_over;

  unsigned chosen = 0;
  for (unsigned unit = 0; unit < kMaxUnits; ++unit) {
    if ((mask >> unit & 1U) == 0) continue;
    if (unit >= count) return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
    units[chosen++] = units[unit];
  }
  return cuda.cuDevResourceGenerateDesc(&description, units.data(), chosen);
}

CUresult build(unsigned group_size, Fence& fence) {
  const RelaxedCapture relaxed;
  CUdevResourceDesc description = nullptr;
  TRANCHE_TRY(describe(fence.device, group_size, fence.mask, description));
  TRANCHE_TRY(cuda.cuGreenCtxCreate(&fence.green, description, fence.device, CU_GREEN_CTX_DEFAULT_STREAM));
  const CUresult result = cuda.cuCtxFromGreenCtx(&fence.context, fence.green);
  if (result != CUDA_SUCCESS) cuda.cuGreenCtxDestroy(fence.green);
  return result;
}

void explain_once(CUresult failure) {
  static constinit std::atomic<bool> said{false};
  if (said.exchange(true)) return;
  say("kernels cannot start because the compute limit of partition %.63s cannot be enforced: "
      "making a green context failed with CUDA error %d",
      partition::grant().name.data(), failure);
}

}  // namespace

CUresult get(const contexts::Context& context, wire::FenceMask mask, const Fence*& fence) {
  const Lock lock(fences->mutex);
  for (const auto& known : fences->all) {
    fence = known.get();
    if (known->device == context.device && known->mask == mask) return CUDA_SUCCESS;
  }
  auto fresh = std::make_unique<Fence>(Fence{context.device, mask, nullptr, nullptr});
  fence = nullptr;
  const CUresult result = build(partition::grant().gpus[context.gpu].sm_group_size, *fresh);
  meter::invalidate(context.gpu);
  if (result != CUDA_SUCCESS) {
    explain_once(result);
    return result;
  }
  contexts::add({fresh->context, context.root, contexts::Kind::kGreen, context.device, context.gpu});
  fence = fences->all.emplace_back(std::move(fresh)).get();
  return CUDA_SUCCESS;
}

void drop_all(CUdevice device) {
  const Lock lock(fences->mutex);
  std::erase_if(fences->all, [&](const auto& fence) {
    if (fence->device != device) return false;
    contexts::remove(fence->context);
    cuda.cuGreenCtxDestroy(fence->green);
    return true;
  });
}

}  // namespace tranche::guest::fences
