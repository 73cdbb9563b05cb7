#include "sim/cuda/event.h"

#include "sim/cuda/capture.h"
#include "sim/cuda/entry.h"
#include "sim/cuda/pool.h"

namespace tranche::sim {
namespace {

Event& event_in(Context& context, CUevent handle) {
  Event& event = Event::from(handle);
  require(event.context.get() == &context.root(), CUDA_ERROR_INVALID_HANDLE);
  return event;
}

Event& uncaptured_event(CUevent handle) {
  Event& event = Event::from(handle);
  event.context->usable();
  if (event.capture && event.capture->open) invalidate(*event.capture, CUDA_ERROR_CAPTURED_EVENT);
  require(!event.capture);
  return event;
}

void record_on_stream(CUevent handle, CUstream stream_handle, unsigned flags) {
  Stream& stream = stream_from(stream_handle);
  Event& event = event_in(*stream.context, handle);
  require(flags <= CU_EVENT_RECORD_EXTERNAL);
  require(flags == 0 || stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  if (!stream.capture || flags == CU_EVENT_RECORD_EXTERNAL)
    return submit(stream, EventRecord{event.shared_from_this()});
  require(!stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  event.last_record.reset();
  event.capture = stream.capture;
  event.capture_frontier = stream.capture_frontier;
}

void destroy(CUevent handle) {
  Event& event = Event::from(handle);
  event.context->dependents.erase(&event);
  event.retire();
}

Nanos time_of(CUevent handle) {
  const Event& event = uncaptured_event(handle);
  require(event.last_record && (event.flags & CU_EVENT_DISABLE_TIMING) == 0, CUDA_ERROR_INVALID_HANDLE);
  require(event.last_record->done, CUDA_ERROR_NOT_READY);
  return event.last_record->end;
}

void elapsed(float* ms, CUevent start, CUevent end) {
  at(ms) = static_cast<float>(static_cast<std::int64_t>(time_of(end) - time_of(start))) / 1e6F;
}

}  // namespace

OpPtr Event::record(const Ops& after) {
  capture.reset();
  return last_record = enqueue({}, after);
}

void record_context(Context& context, CUevent event) {
  forbid_captures_in(context);
  event_in(context, event).record(context.outstanding_work());
}

void make_context_wait(Context& context, CUevent event) {
  forbid_captures_in(context);
  context.barrier = enqueue({}, {context.barrier, uncaptured_event(event).last_record});
}

SIM_CALL(cuEventCreate, 2000, CUevent* result, unsigned flags) {
  Context& context = current_context().root();
  require(result != nullptr && flags < 8);
  const auto event = std::make_shared<Event>();
  event->context = context.shared_from_this();
  event->flags = flags;
  context.dependents[event.get()] = [raw = event.get()] { raw->retire(); };
  *result = event->give_to_program();
}

SIM_CALL(cuEventDestroy, 2000, CUevent event) { destroy(event); }
SIM_CALL(cuEventDestroy_v2, 4000, CUevent event) { destroy(event); }
SIM_CALL_PT(cuEventRecord, ptsz, 2000, CUevent event, CUstream stream) { record_on_stream(event, stream, 0); }
SIM_CALL_PT(cuEventRecordWithFlags, ptsz, 11010, CUevent event, CUstream stream, unsigned flags) {
  record_on_stream(event, stream, flags);
}
SIM_CALL(cuEventElapsedTime, 2000, float* ms, CUevent start, CUevent end) { elapsed(ms, start, end); }
SIM_CALL(cuEventElapsedTime_v2, 12080, float* ms, CUevent start, CUevent end) { elapsed(ms, start, end); }
SIM_CALL(cuCtxRecordEvent, 12050, CUcontext context, CUevent event) {
  record_context(context_or_current(context), event);
}
SIM_CALL(cuCtxWaitEvent, 12050, CUcontext context, CUevent event) {
  make_context_wait(context_or_current(context), event);
}

SIM_CALL(cuEventQuery, 2000, CUevent handle) {
  const Event& event = uncaptured_event(handle);
  forbid_during_capture();
  require(finished(event.last_record), CUDA_ERROR_NOT_READY);
}

SIM_CALL(cuEventSynchronize, 2000, CUevent handle) {
  const auto event = uncaptured_event(handle).shared_from_this();
  forbid_during_capture();
  wait_for({event->last_record});
  event->context->usable();
  trim_pools();
}

SIM_CALL_PT(cuStreamWaitEvent, ptsz, 3020, CUstream stream_handle, CUevent handle, unsigned flags) {
  Stream& stream = stream_from(stream_handle);
  Event& event = Event::from(handle);
  require(flags <= CU_EVENT_WAIT_EXTERNAL);
  require(flags == 0 || stream.capture, CUDA_ERROR_ILLEGAL_STATE);
  if (flags == 0 && event.capture) return join_capture(stream, *event.capture, event.capture_frontier);
  if (flags == 0 && stream.capture) {
    if (event.last_record) invalidate(*stream.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return;
  }
  submit(stream, EventWait{event.shared_from_this()});
}

}  // namespace tranche::sim
