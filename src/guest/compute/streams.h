// Sends a program's calls through their stream's lane. Streams here are explicit, never null.
#pragma once

#include "guest/compute/activity.h"
#include "guest/compute/costs.h"
#include "guest/compute/lanes.h"
#include "guest/link/captures.h"

namespace tranche::guest::streams {

struct Launch {
  FunctionRef<costs::Key()> key;
  // Gets the stream to use, and the fence that it is on. Null is the whole card, and the program's own stream.
  FunctionRef<CUresult(CUstream, const fences::Fence*)> call;
  bool stays_at_home = false;
};

// Shows a launch to the thread that watches activity.
class Launching {
 public:
  explicit Launching(Lane& lane) : lane_(lane) { enter(Lane::Stage::kLaunching); }
  Launching(const Launching&) = delete;
  Launching& operator=(const Launching&) = delete;
  ~Launching() { enter(Lane::Stage::kLaunched); }

 private:
  void enter(Lane::Stage stage) {
    lane_.stage.store(stage, std::memory_order_release);
    activity::stir();
  }

  Lane& lane_;
};

CUresult launch_slowly(Lane* lane, CUstream stream, const Launch& launch);

// Work for the SMs: it counts as activity, waits for what throttles the partition, and goes to the fence. Work too
// large for the fence runs at home, and is counted. `key` and `call` are as in Launch.
template <typename Key, typename Call>
[[gnu::always_inline]] inline CUresult launch(CUstream stream, Key key, Call call, bool stays_at_home = false) {
  Lane* lane = lanes::find(stream);
  if (lane == nullptr || captures::any_open() || (gate::bits() & (wire::kGateFenced | wire::kGatePaced)) != 0)
      [[unlikely]] {
    return launch_slowly(lane, stream, {key, call, stays_at_home});
  }
  const Launching launching(*lane);
  const CUresult result = call(stream, nullptr);
  if (gate::is_fenced()) [[unlikely]]
    lane->called_at_home();  // another thread may have bridged the lane meanwhile
  return result;
}

// The rest is needed only once the partition has had a fence.
CUresult at_home(CUstream stream, DriverCall call);

// For a query or a wait, which adds no work: `call` gets each stream that holds some of this one's, until one fails.
CUresult observe(CUstream stream, FunctionRef<CUresult(CUstream)> call);

// For a call that follows, or that everything follows, in a whole context. Null is the current one.
CUresult in_context(CUcontext context, DriverCall call);

void attributes_changed(CUstream stream);

}  // namespace tranche::guest::streams
