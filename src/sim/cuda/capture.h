// Stream capture, and the calls that it forbids. A forbidden call also invalidates the capture.
#pragma once

#include "sim/cuda/stream.h"

namespace tranche::sim {

struct Capture : std::enable_shared_from_this<Capture> {
  std::shared_ptr<Graph> graph;
  std::vector<Stream*> streams;  // the first is the one that it began in
  int mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::uint64_t thread = thread_id();
  std::uint64_t id = next_id();
  bool open = true;
  bool invalidated = false;
};

[[noreturn]] void invalidate(Capture& capture, CUresult reason);
void capture_work(Stream& stream, Work work);
void join_capture(Stream& stream, Capture& capture, const std::vector<Node*>& frontier);
// For a stream that is being destroyed.
void leave_capture(Stream& stream);

// For a call that cannot be recorded.
void forbid_capture_of(const Stream& stream);
// For a call that waits for a whole context.
void forbid_captures_in(Context& context);
// For work on the legacy stream, which would have to wait for a capturing one.
void forbid_implicit_capture(const Context& context);
// For the "potentially unsafe" calls, which depend on the capture's mode and the thread's.
void forbid_during_capture();

}  // namespace tranche::sim
