#include "guest/memory/code.h"

#include "guest/link/contexts.h"
#include "guest/link/driver.h"
#include "guest/link/partition.h"
#include "guest/memory/budget.h"
#include "guest/memory/meter.h"

namespace tranche::guest::code {
namespace {

// A library belongs to no context, and can grow or shrink in every one.
void invalidate_all() {
  for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) meter::invalidate(gpu);
}

}  // namespace

CUresult load(DriverCall call, FunctionRef<void()> undo) {
  contexts::Context context{};
  if (contexts::current(context) == CUDA_SUCCESS) return budget::charge_measured(context.gpu, 0, call, undo);
  const CUresult result = call();
  invalidate_all();
  return result;
}

CUresult load_lazily(DriverCall call) {
  contexts::Context context{};
  return contexts::current(context) == CUDA_SUCCESS ? budget::charge_later(context.gpu, call) : call();
}

CUresult unload(DriverCall call) {
  TRANCHE_TRY(call());
  invalidate_all();
  contexts::Context context{};
  if (contexts::current(context) == CUDA_SUCCESS) meter::measure(context.gpu);
  return CUDA_SUCCESS;
}

CUresult set_limit(int limit, size_t value) {
  const auto call = [&] { return cuda.cuCtxSetLimit(limit, value); };
  contexts::Context context{};
  size_t before = 0;
  if (contexts::current(context) != CUDA_SUCCESS || cuda.cuCtxGetLimit(&before, limit) != CUDA_SUCCESS) return call();

  std::uint64_t growth = 0;
  if (limit == CU_LIMIT_MALLOC_HEAP_SIZE) growth = wire::saturating_sub(value, before);
  if (limit == CU_LIMIT_STACK_SIZE) {
    // Every thread that the card can hold gets a stack.
    const std::uint64_t threads =
        saturating_mul(device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, context.device),
                       device_attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, context.device));
    growth = saturating_mul(wire::saturating_sub(value, before), threads);
  }
  return budget::charge_measured(context.gpu, growth, call, [&] { cuda.cuCtxSetLimit(limit, before); });
}

}  // namespace tranche::guest::code
