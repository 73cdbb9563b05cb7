#include "guest/link/captures.h"

#include <pthread.h>
#include <unistd.h>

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
constinit std::atomic<unsigned> synchronising{0};

// A synchronisation that saw no capture must get into the driver before one begins. The wait is bounded, since the
// kernel that it waits for may in turn be waiting for this thread.
void let_synchronisations_pass() {
  constexpr std::uint64_t kPatienceNs = 250'000'000;
  const std::uint64_t began_ns = monotonic_ns();
  while (synchronising.load() != 0 && monotonic_ns() - began_ns < kPatienceNs) usleep(20);
}

}  // namespace

constinit std::atomic<unsigned> open_count{0};

CUresult begin(CUstream stream, DriverCall call) {
  CUcontext context = nullptr;
  if (cuda.cuStreamGetCtx(stream, &context) != CUDA_SUCCESS || is_capturing(stream)) return call();
  {
    const Lock lock(open->mutex);
    open->all.push_back({stream, context, pthread_self()});
    ++open_count;
  }
  let_synchronisations_pass();
  const CUresult result = call();
  if (result != CUDA_SUCCESS) end(stream);
  return result;
}

void end(CUstream stream) {
  const bool per_thread = reinterpret_cast<std::uintptr_t>(stream) == kPerThreadStream;
  const Lock lock(open->mutex);
  open_count -= std::erase_if(open->all, [&](const Capture& capture) {
    return capture.stream == stream && (!per_thread || capture.thread == pthread_self());
  });
}

void end_all_in(CUcontext context) {
  const Lock lock(open->mutex);
  open_count -= std::erase_if(open->all, [&](const Capture& capture) { return capture.context == context; });
}

bool would_record(CUstream stream) {
  int status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuda.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::optional<CUresult> unless_open(DriverCall call) {
  ++synchronising;
  const std::optional<CUresult> result = any_open() ? std::nullopt : std::optional(call());
  --synchronising;
  return result;
}

std::optional<CUresult> synchronise_unless_open(CUcontext context) {
  return unless_open([&] {
    const ContextScope scope(context);
    return scope.result() == CUDA_SUCCESS ? cuda.cuCtxSynchronize() : scope.result();
  });
}

}  // namespace tranche::guest::captures
