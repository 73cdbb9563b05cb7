#include "guest/compute/green.h"

#include <vector>

#include "guest/link/captures.h"
#include "guest/link/driver.h"
#include "guest/link/thread.h"

namespace tranche::guest::green {
namespace {

constexpr unsigned kMaxUnits = 64;

CUresult describe(CUdevice device, unsigned group_size, wire::FenceMask mask, CUdevResourceDesc& description,
                  unsigned& sms) {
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
    sms += units[unit].sm.smCount;
    units[chosen++] = units[unit];
  }
  return cuda.cuDevResourceGenerateDesc(&description, units.data(), chosen);
}

}  // namespace

// During a capture there is no telling. A driver from before CUDA 12.5 cannot tell at all, and is left to wait.
bool wait_until_drained(CUcontext root, std::uint64_t patience_ns) {
  const RelaxedCapture relaxed;
  const ContextScope scope(root);
  CUevent event = nullptr;
  if (cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return true;
  bool drained = captures::unless_open([&] { return cuda.cuCtxRecordEvent(root, event); }).has_value();
  for (const std::uint64_t began_ns = monotonic_ns(); drained && cuda.cuEventQuery(event) == CUDA_ERROR_NOT_READY;) {
    sleep_for(50 * kMicrosecond);
    drained = monotonic_ns() - began_ns < patience_ns;
  }
  cuda.cuEventDestroy_v2(event);
  return drained;
}

CUresult build(unsigned group_size, fences::Fence& fence) {
  const RelaxedCapture relaxed;
  CUdevResourceDesc description = nullptr;
  TRANCHE_TRY(describe(fence.device, group_size, fence.mask, description, fence.sms));
  TRANCHE_TRY(cuda.cuGreenCtxCreate(&fence.green, description, fence.device, CU_GREEN_CTX_DEFAULT_STREAM));
  const CUresult result = cuda.cuCtxFromGreenCtx(&fence.context, fence.green);
  if (result != CUDA_SUCCESS) cuda.cuGreenCtxDestroy(fence.green);
  return result;
}

}  // namespace tranche::guest::green
