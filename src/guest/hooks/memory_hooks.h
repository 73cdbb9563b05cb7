// Handlers for device memory.
#pragma once

#include "guest/hooks/stream_hooks.h"
#include "guest/link/devices.h"
#include "guest/memory/account.h"
#include "guest/memory/allocations.h"
#include "guest/memory/handles.h"
#include "guest/memory/ipc.h"
#include "guest/memory/pointers.h"
#include "guest/memory/view.h"

namespace tranche::guest::hooks {

template <typename S>
CUresult total_memory(Call<S> call, size_t* bytes, CUdevice device) {
  TRANCHE_TRY(call(bytes, device));
  const std::optional<unsigned> gpu = devices::gpu_of(device);
  *bytes = gpu ? account::apparent_size(*gpu) : 0;
  return CUDA_SUCCESS;
}

template <typename S>
CUresult memory_info(Call<S> call, size_t* free, size_t* total) {
  TRANCHE_TRY(call(free, total));
  contexts::Context context{};
  TRANCHE_TRY(contexts::current(context));
  const view::Memory memory = view::memory(context.gpu);
  if (free != nullptr) *free = memory.total - memory.used;
  if (total != nullptr) *total = memory.total;
  return CUDA_SUCCESS;
}

template <typename S>
CUresult mem_alloc(Call<S>, CUdeviceptr* address, size_t bytes) {
  return allocations::plain(address, bytes);
}

template <typename S, typename... Args>
CUresult mem_alloc_pitch(Call<S>, Args... args) {
  return allocations::pitched(args...);
}

template <typename S>
CUresult mem_alloc_managed(Call<S> call, CUdeviceptr* address, size_t bytes, unsigned flags) {
  return allocations::managed(address, bytes, call.bound(address, bytes, flags));
}

template <typename S>
CUresult mem_free(Call<S> call, CUdeviceptr address) {
  return allocations::free(address, [&] { return after_all_work(call, address); });
}

template <typename S>
CUresult address_range(Call<S> call, CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return pointers::address_range(base, bytes, address, call.bound(base, bytes, address));
}

template <typename S>
CUresult pointer_attribute(Call<S> call, void* value, int attribute, CUdeviceptr address) {
  return pointers::get_attributes(1, &attribute, &value, address, call.bound(value, attribute, address));
}

template <typename S>
CUresult pointer_attributes(Call<S> call, unsigned count, int* attributes, void** values, CUdeviceptr address) {
  return pointers::get_attributes(count, attributes, values, address, call.bound(count, attributes, values, address));
}

template <typename S>
CUresult pointer_set_attribute(Call<S> call, const void* value, int attribute, CUdeviceptr address) {
  return pointers::set_attribute(value, attribute, address, call.bound(value, attribute, address));
}

template <typename S>
CUresult ipc_export(Call<S> call, CUipcMemHandle* handle, CUdeviceptr address) {
  const std::optional<CUresult> result = ipc::export_block(handle, address);
  return result ? *result : call(handle, address);
}

template <typename S>
CUresult ipc_open(Call<S> call, CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  const std::optional<CUresult> result = ipc::open(address, handle, flags);
  return result ? *result : call(address, handle, flags);
}

template <typename S>
CUresult ipc_close(Call<S> call, CUdeviceptr address) {
  const std::optional<CUresult> result = ipc::close(address);
  return result ? *result : after_all_work(call, address);
}

template <typename S>
CUresult vmm_create(Call<S> call, handles::Handle* handle, size_t bytes, const CUmemAllocationProp* properties,
                    unsigned long long flags) {
  return handles::create(handle, bytes, properties, call.bound(handle, bytes, properties, flags));
}

template <typename S>
CUresult vmm_release(Call<S> call, handles::Handle handle) {
  return handles::release(handle, call);
}

// NCCL and UCX use this call to tell mapped memory from cuMemAlloc's.
template <typename S>
CUresult vmm_retain(Call<S> call, handles::Handle* handle, void* address) {
  if (pointers::is_guest_mapping(reinterpret_cast<CUdeviceptr>(address))) return CUDA_ERROR_INVALID_VALUE;
  return handles::retain(handle, reinterpret_cast<CUdeviceptr>(address), call.bound(handle, address));
}

template <typename S>
CUresult vmm_map(Call<S> call, CUdeviceptr address, size_t bytes, size_t offset, handles::Handle handle,
                 unsigned long long flags) {
  TRANCHE_TRY(handles::map(address, bytes, handle,
                           [&](handles::Handle real) { return call(address, bytes, offset, real, flags); }));
  // Driver 580 refuses an offset. Where one takes it, a resume would map the wrong part.
  if (offset != 0) handles::keep_resident(handle);
  return CUDA_SUCCESS;
}

template <typename S>
CUresult vmm_unmap(Call<S> call, CUdeviceptr address, size_t bytes) {
  if (pointers::is_guest_mapping(address)) return CUDA_ERROR_INVALID_VALUE;
  return handles::unmap(address, bytes, call.bound(address, bytes));
}

template <typename S, typename... Args>
CUresult vmm_adopt(Call<S> call, handles::Handle* handle, Args... args) {
  return handles::adopt(handle, call.bound(handle, args...));
}

template <typename S>
CUresult vmm_properties(Call<S> call, CUmemAllocationProp* properties, handles::Handle handle) {
  return call(properties, handles::in_driver(handle));
}

template <typename S, typename... Args>
CUresult vmm_export(Call<S> call, void* shareable, handles::Handle handle, Args... args) {
  TRANCHE_TRY(call(shareable, handles::in_driver(handle), args...));
  handles::keep_resident(handle);
  return CUDA_SUCCESS;
}

template <typename S, typename... Args>
CUresult range_export(Call<S> call, void* shareable, CUdeviceptr address, size_t bytes, Args... args) {
  TRANCHE_TRY(call(shareable, address, bytes, args...));
  pointers::keep_resident(address, bytes);
  return CUDA_SUCCESS;
}

template <typename S, typename... Args>
CUresult multicast_use(Call<S> call, handles::Handle group, Args... args) {
  return call(handles::in_driver(group), args...);
}

template <typename S, typename... Args>
CUresult multicast_bind_handle(Call<S> call, handles::Handle group, size_t offset, handles::Handle memory,
                               Args... args) {
  TRANCHE_TRY(multicast_use(call, group, offset, handles::in_driver(memory), args...));
  handles::keep_resident(memory);
  return CUDA_SUCCESS;
}

template <typename S>
CUresult multicast_bind_range(Call<S> call, handles::Handle group, size_t offset, CUdeviceptr address, size_t bytes,
                              unsigned long long flags) {
  TRANCHE_TRY(multicast_use(call, group, offset, address, bytes, flags));
  pointers::keep_resident(address, bytes);
  return CUDA_SUCCESS;
}

// Hooked only so that it waits at the gate.
template <typename S, typename... Args>
CUresult gated(Call<S> call, Args... args) {
  return call(args...);
}

inline CUDA_ARRAY3D_DESCRIPTOR shape_of(const CUDA_ARRAY3D_DESCRIPTOR& shape) { return shape; }
inline CUDA_ARRAY3D_DESCRIPTOR shape_of(const CUDA_ARRAY_DESCRIPTOR& flat) {
  return {flat.Width, flat.Height, 0, flat.Format, flat.NumChannels, 0};
}

template <typename S, typename Array, typename Shape, typename... Levels>
CUresult array_create(Call<S> call, Array* array, const Shape* shape, Levels... levels) {
  const auto real = call.bound(array, shape, levels...);
  if (array == nullptr || shape == nullptr) return real();
  return allocations::array([&]() -> const void* { return *array; }, shape_of(*shape), (1U * ... * levels), real);
}

template <typename S, typename Array>
CUresult array_destroy(Call<S> call, Array array) {
  return allocations::destroy_array(array, [&] { return after_all_work(call, array); });
}

}  // namespace tranche::guest::hooks
