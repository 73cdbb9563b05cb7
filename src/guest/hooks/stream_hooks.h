// Handlers for work that is ordered by streams. Without a fence each is the driver's call and nothing more.
#pragma once

#include "guest/compute/streams.h"
#include "guest/hooks/call.h"
#include "guest/link/captures.h"
#include "guest/link/gate.h"
#include "guest/memory/pools.h"
#include "guest/memory/retire.h"

namespace tranche::guest::hooks {

template <typename S, typename... Args>
CUresult on_twin(Call<S> call, Args... args) {
  if (!gate::is_fenced()) [[likely]]
    return call(args...);
  return streams::on_twin(call.stream_in(args...), [&](CUstream stream, bool) { return call.on(stream, args...); });
}

template <typename S, typename... Args>
CUresult launch(Call<S> call, Args... args) {
  return on_twin(call, args...);
}

template <typename S>
CUresult launch_configured(Call<S> call, const CUlaunchConfig* config, CUfunction function, void** parameters,
                           void** extra) {
  if (!gate::is_fenced() || config == nullptr) [[likely]]
    return call(config, function, parameters, extra);
  return streams::on_twin(call.stream_in(config->hStream), [&](CUstream stream, bool) {
    CUlaunchConfig moved = *config;
    moved.hStream = stream;
    return call(&moved, function, parameters, extra);
  });
}

// Runs `body`, which may use the stream as it likes, in the stream's order.
inline CUresult in_stream_order(CUstream stream, DriverCall body) {
  return gate::is_fenced() ? streams::at_home(stream, body) : body();
}

template <typename S, typename... Args>
CUresult on_stream(Call<S> call, Args... args) {
  return in_stream_order(call.stream_in(args...), call.bound(args...));
}

template <typename S, typename... Args>
CUresult on_default_stream(Call<S> call, Args... args) {
  return in_stream_order(explicit_stream(nullptr, call.per_thread), call.bound(args...));
}

template <typename S, typename... Args>
CUresult in_context(CUcontext context, Call<S> call, Args... args) {
  return gate::is_fenced() ? streams::in_context(context, call.bound(args...)) : call(args...);
}

// Launch calls from before CUDA 4, and the one for several devices, take no stream that could be swapped.
template <typename S, typename... Args>
CUresult launch_unfenceable(Call<S> call, Args... args) {
  TRANCHE_TRY(in_context(nullptr, call, args...));
  if (gate::is_fenced()) fences::count_unfenced_launch();
  return CUDA_SUCCESS;
}

inline CUresult synchronised(CUresult result) {
  pools::after_synchronise();
  retire::sweep();
  return result;
}

template <typename S>
CUresult stream_synchronize(Call<S> call, CUstream stream) {
  if (!gate::is_fenced()) return synchronised(call(stream));
  return synchronised(streams::observe(call.stream_in(stream), [&](CUstream part) { return call(part); }));
}

template <typename S>
CUresult event_synchronize(Call<S> call, CUevent event) {
  return synchronised(call(event));
}

template <typename S>
CUresult context_synchronize(Call<S> call) {
  return synchronised(in_context(nullptr, call));
}

template <typename S>
CUresult context_synchronize(Call<S> call, CUcontext context) {
  return synchronised(in_context(context, call, context));
}

template <typename S>
CUresult context_ordered(Call<S> call, CUcontext context, CUevent event) {
  return in_context(context, call, context, event);
}

template <typename S>
CUresult green_ordered(Call<S> call, CUgreenCtx green, CUevent event) {
  CUcontext context = nullptr;
  TRANCHE_TRY(cuda.cuCtxFromGreenCtx(&context, green));
  return in_context(context, call, green, event);
}

// For the calls that free memory, which wait for the kernels that may be using it.
template <typename S, typename Memory>
CUresult after_all_work(Call<S> call, Memory memory) {
  return gate::is_fenced() && !captures::any_open() ? in_context(nullptr, call, memory) : call(memory);
}

template <typename S>
CUresult host_free(Call<S> call, void* address) {
  return after_all_work(call, address);
}

template <typename S, typename... Args>
CUresult stream_configure(Call<S> call, CUstream stream, Args... args) {
  TRANCHE_TRY(call(stream, args...));
  if (gate::is_fenced()) streams::attributes_changed(call.stream_in(stream));
  return CUDA_SUCCESS;
}

template <typename S>
CUresult stream_destroy(Call<S> call, CUstream stream) {
  if (gate::is_fenced()) streams::forget(stream);
  captures::end(stream);
  return call(stream);
}

template <typename S, typename... Args>
CUresult capture_begin(Call<S> call, CUstream stream, Args... args) {
  return captures::begin(call.stream_in(stream), [&] { return on_stream(call, stream, args...); });
}

template <typename S>
CUresult capture_end(Call<S> call, CUstream stream, CUgraph* graph) {
  const CUresult result = call(stream, graph);
  if (!is_capturing(call.stream_in(stream))) {
    captures::end(call.stream_in(stream));
    retire::sweep();
  }
  return result;
}

}  // namespace tranche::guest::hooks
