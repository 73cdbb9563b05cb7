// Handlers for start-up, contexts and code.
#pragma once

#include "guest/hooks/call.h"
#include "guest/hooks/lookup.h"
#include "guest/lifetime.h"
#include "guest/link/gate.h"
#include "guest/memory/code.h"
#include "guest/memory/heap.h"

namespace tranche::guest::hooks {

template <typename S>
CUresult init(Call<S> call, unsigned flags) {
  return gate::attach(call.bound(flags));
}

// The driver picks the version and the stream variant; the guest only swaps what it hooks.
template <typename S, typename... Args>
CUresult get_proc_address(Call<S> call, const char* symbol, void** address, Args... args) {
  TRANCHE_TRY(call(symbol, address, args...));
  if (address != nullptr) *address = substitute(*address);
  return CUDA_SUCCESS;
}

template <typename S>
CUresult primary_retain(Call<S>, CUcontext* context, CUdevice device) {
  return lifetime::retain_primary(context, device);
}

template <typename S>
CUresult primary_release(Call<S> call, CUdevice device) {
  return lifetime::release_primary(device, call.bound(device));
}

template <typename S>
CUresult primary_reset(Call<S> call, CUdevice device) {
  return lifetime::reset_primary(device, call.bound(device));
}

// In every version the device comes last.
template <typename S, typename... Args>
CUresult context_create(Call<S> call, CUcontext* context, Args... args) {
  return lifetime::create(context, std::get<sizeof...(Args) - 1>(std::tuple(args...)), call.bound(context, args...));
}

template <typename S>
CUresult context_destroy(Call<S> call, CUcontext context) {
  return lifetime::destroy(context, call.bound(context));
}

template <typename S>
CUresult green_create(Call<S> call, CUgreenCtx* green, CUdevResourceDesc resources, CUdevice device, unsigned flags) {
  return lifetime::create_green(green, device, call.bound(green, resources, device, flags));
}

template <typename S>
CUresult green_destroy(Call<S> call, CUgreenCtx green) {
  return lifetime::destroy_green(green, call.bound(green));
}

template <typename S>
CUresult context_set_limit(Call<S>, int limit, size_t value) {
  return code::set_limit(limit, value);
}

inline CUresult follow_peer_access(CUcontext peer, bool enabled) {
  contexts::Context accessor{};
  contexts::Context owner{};
  TRANCHE_TRY(contexts::current(accessor));
  TRANCHE_TRY(contexts::describe(peer, owner));
  return heap::set_peer_access(accessor.device, owner.device, enabled);
}

template <typename S>
CUresult peer_enable(Call<S> call, CUcontext peer, unsigned flags) {
  TRANCHE_TRY(call(peer, flags));
  return follow_peer_access(peer, true);
}

template <typename S>
CUresult peer_disable(Call<S> call, CUcontext peer) {
  TRANCHE_TRY(call(peer));
  return follow_peer_access(peer, false);
}

template <typename S, typename... Args>
CUresult module_load(Call<S> call, CUmodule* module, Args... args) {
  return code::load(call.bound(module, args...), [&] { cuda.cuModuleUnload(*module); });
}

template <typename S, typename... Args>
CUresult library_load(Call<S> call, CUlibrary* library, Args... args) {
  return code::load(call.bound(library, args...), [&] { cuda.cuLibraryUnload(*library); });
}

template <typename S, typename... Args>
CUresult lazy_load(Call<S> call, Args... args) {
  return code::load_lazily(call.bound(args...));
}

template <typename S, typename Code>
CUresult code_unload(Call<S> call, Code handle) {
  return code::unload(call.bound(handle));
}

}  // namespace tranche::guest::hooks
