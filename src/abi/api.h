// The entry points of the driver and of NVML, resolved at run time.
#pragma once

#include "abi/cuda_types.h"
#include "abi/nvml_types.h"

namespace tranche::abi {

using std::size_t;

inline constexpr const char* kCudaLibrary = "libcuda.so.1";
inline constexpr const char* kNvmlLibrary = "libnvidia-ml.so.1";

template <typename Signature>
struct Entry;

// One entry point. Calling one that the installed driver lacks returns an error.
template <typename Result, typename... Args>
struct Entry<Result(Args...)> {
  Result (*address)(Args...) = nullptr;

  Result operator()(Args... args) const { return address != nullptr ? address(args...) : missing(Result{}); }
  explicit operator bool() const { return address != nullptr; }
  void bind(void* symbol) { address = reinterpret_cast<Result (*)(Args...)>(symbol); }

 private:
  static constexpr CUresult missing(CUresult) { return CUDA_ERROR_NOT_SUPPORTED; }
  static constexpr nvmlReturn_t missing(nvmlReturn_t) { return NVML_ERROR_FUNCTION_NOT_FOUND; }
};

// dlsym, or something like it.
using Lookup = void* (*)(void* library, const char* symbol);

struct Cuda {
#define TRANCHE_CUDA
#define TRANCHE_CALL(Result, symbol, ...) Entry<Result(__VA_ARGS__)> symbol;
#include "abi/calls.def"

  void load(void* library, Lookup lookup) {
#define TRANCHE_CUDA
#define TRANCHE_CALL(Result, symbol, ...) symbol.bind(lookup(library, #symbol));
#include "abi/calls.def"
  }
};

struct Nvml {
#define TRANCHE_NVML
#define TRANCHE_CALL(Result, symbol, ...) Entry<Result(__VA_ARGS__)> symbol;
#include "abi/calls.def"

  void load(void* library, Lookup lookup) {
#define TRANCHE_NVML
#define TRANCHE_CALL(Result, symbol, ...) symbol.bind(lookup(library, #symbol));
#include "abi/calls.def"
  }
};

}  // namespace tranche::abi
