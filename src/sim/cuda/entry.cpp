// Entering the driver, and looking up its entry points.
#include "sim/cuda/entry.h"

#include <span>

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses these names
extern "C" tranche::sim::EntryPoint<void> __start_sim_entry_points[], __stop_sim_entry_points[];

namespace tranche::sim {
namespace {

int look_up(const char* name, void** address, int version, cuuint64_t flags) {
  at(address) = nullptr;
  require(name != nullptr && version <= kCudaVersion && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  int status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  std::pair<int, Variant> best{};
  for (const auto& entry : std::span(__start_sim_entry_points, __stop_sim_entry_points)) {
    const std::string_view symbol = entry.symbol;
    if (symbol.substr(0, symbol.find('_')) != name) continue;
    if (entry.variant == Variant::kPerThread && flags != CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) continue;
    status = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    if (entry.since > version || std::pair(entry.since, entry.variant) < best) continue;
    best = {entry.since, entry.variant};
    *address = entry.address;
  }
  return *address != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : status;
}

}  // namespace

CUresult enter(Variant variant, void (*run)(const void*), const void* body) {
  try {
    if (variant == Variant::kEarly) {
      run(body);
      return CUDA_SUCCESS;
    }
    // This comes before the lock, which a forked child may have inherited in the locked state.
    if (!initialised()) return CUDA_ERROR_NOT_INITIALIZED;
    if (this_thread().runs_host_functions) return CUDA_ERROR_NOT_PERMITTED;
    const std::lock_guard lock(driver().mutex);
    require_mps_service();
    this_thread().per_thread_stream = variant == Variant::kPerThread;
    run(body);
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    return failure.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    complain(error.what());
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
}

SIM_CALL_EARLY(cuGetProcAddress, 11030, const char* name, void** address, int version, cuuint64_t flags) {
  require(look_up(name, address, version, flags) == CU_GET_PROC_ADDRESS_SUCCESS, CUDA_ERROR_NOT_FOUND);
}

SIM_CALL_EARLY(cuGetProcAddress_v2, 12000, const char* name, void** address, int version, cuuint64_t flags,
               int* status) {
  set_if_wanted(status, look_up(name, address, version, flags));
}

}  // namespace tranche::sim
