#include "guest/memory/retire.h"

#include <vector>

#include "guest/link/captures.h"
#include "guest/link/contexts.h"
#include "guest/link/driver.h"

namespace tranche::guest::retire {
namespace {

struct Waiting {
  Item item;
  CUevent event;  // null: for the whole context
};

struct Queue {
  std::mutex mutex;  // nothing else is taken while it is held
  std::vector<Waiting> all;
};
constinit Lazy<Queue> queue;
constinit std::atomic<bool> any_waiting{false};

void add(const Waiting& waiting) {
  const Lock lock(queue->mutex);
  queue->all.push_back(waiting);
  any_waiting = true;
}

bool is_over(const Waiting& waiting) {
  if (waiting.event == nullptr) return captures::synchronise_unless_open(waiting.item.context).has_value();
  const RelaxedCapture relaxed;
  if (cuda.cuEventQuery(waiting.event) == CUDA_ERROR_NOT_READY) return false;
  cuda.cuEventDestroy_v2(waiting.event);
  return true;
}

}  // namespace

CUresult after_context(const Item& item) {
  const std::optional<CUresult> result = captures::synchronise_unless_open(item.context);
  if (result == CUDA_SUCCESS) item.release(item);
  if (!result) add({item, nullptr});
  sweep();  // also for a capture that ended meanwhile
  return result.value_or(CUDA_SUCCESS);
}

CUresult after_stream(const Item& item, CUstream stream) {
  if (is_capturing(stream)) return CUDA_ERROR_INVALID_VALUE;
  contexts::Context context{};
  TRANCHE_TRY(contexts::of_stream(stream, context));
  const ContextScope scope(context.handle);
  CUevent event = nullptr;
  TRANCHE_TRY(cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const CUresult result = cuda.cuEventRecord(event, stream);
  if (result == CUDA_SUCCESS) {
    add({item, event});
  } else {
    cuda.cuEventDestroy_v2(event);
  }
  return result;
}

void sweep() {
  if (!any_waiting.load(std::memory_order_relaxed)) return;
  std::vector<Waiting> taken;
  {
    const Lock lock(queue->mutex);
    taken.swap(queue->all);
    any_waiting = false;
  }
  for (const Waiting& waiting : taken) is_over(waiting) ? waiting.item.release(waiting.item) : add(waiting);
}

void forget_all_of(CUcontext context) {
  const Lock lock(queue->mutex);
  std::erase_if(queue->all, [&](const Waiting& waiting) { return waiting.item.context == context; });
}

}  // namespace tranche::guest::retire
