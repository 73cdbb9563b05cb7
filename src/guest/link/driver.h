// The real driver and the real NVML. Calls through these never come back into a hook.
#pragma once

#include "guest/link/support.h"

namespace tranche::guest {

extern constinit Cuda cuda;
extern constinit Nvml nvml;

enum class Load { kIfPresent, kAlways };

// Fill in the tables above, and say whether that worked. kIfPresent never brings the library into the process.
bool load_cuda(Load how);
bool load_nvml(Load how);

// Whether a loaded object, named by its link map, is the driver or NVML.
bool is_driver_object(const void* link_map);

// The C library's own dlsym.
Lookup libc_dlsym();

// Makes a context current for a scope.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) : result_(cuda.cuCtxPushCurrent_v2(context)) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (result_ == CUDA_SUCCESS) cuda.cuCtxPopCurrent_v2(&popped);
  }

  CUresult result() const { return result_; }

 private:
  CUresult result_;
};

// Keeps the guest's own driver calls from invalidating a stream capture that the program has open.
class RelaxedCapture {
 public:
  RelaxedCapture() { cuda.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cuda.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  int mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Spells out what the null stream means in this call, so that any variant of any call can be given the result.
inline CUstream explicit_stream(CUstream stream, bool per_thread) {
  return stream != nullptr ? stream : reinterpret_cast<CUstream>(per_thread ? kPerThreadStream : kLegacyStream);
}

inline bool is_capturing(CUstream stream) {
  int status = CU_STREAM_CAPTURE_STATUS_NONE;
  return cuda.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

inline int device_attribute(int attribute, CUdevice device) {
  int value = 0;
  return cuda.cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

}  // namespace tranche::guest
