#include "guest/link/captures.h"

#include <pthread.h>

#include <vector>

#include "guest/link/driver.h"

namespace tranche::guest::captures {
namespace {

struct Capture {
  CUstream stream;
  CUcontext context;
  pthread_t thread;  // tells one per-thread stream from another
};

struct Open {
  std::mutex mutex;  // nothing else is taken while it is held
  std::vector<Capture> all;
};
constinit Lazy<Open> open;

}  // namespace

CUresult begin(CUstream stream, DriverCall call) {
  CUcontext context = nullptr;
  if (cuda.cuStreamGetCtx(stream, &context) != CUDA_SUCCESS || is_capturing(stream)) return call();
  {
    const Lock lock(open->mutex);
    open->all.push_back({stream, context, pthread_self()});
  }
  const CUresult result = call();
  if (result != CUDA_SUCCESS) end(stream);
  return result;
}

void end(CUstream stream) {
  const bool per_thread = reinterpret_cast<std::uintptr_t>(stream) == kPerThreadStream;
  const Lock lock(open->mutex);
  std::erase_if(open->all, [&](const Capture& capture) {
    return capture.stream == stream && (!per_thread || capture.thread == pthread_self());
  });
}

void end_all_in(CUcontext context) {
  const Lock lock(open->mutex);
  std::erase_if(open->all, [&](const Capture& capture) { return capture.context == context; });
}

bool any_open() {
  const Lock lock(open->mutex);
  return !open->all.empty();
}

}  // namespace tranche::guest::captures
