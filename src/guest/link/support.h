// Small tools for code that runs inside other people's programs.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <mutex>

#include "abi/api.h"

namespace tranche::guest {

using namespace abi;  // NVIDIA's names, as in NVIDIA's documents

using Lock = std::lock_guard<std::mutex>;

inline constexpr std::uint64_t kMiB = 1U << 20U;

// Saturates, so that a request near 2^64 stays too large.
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return value > UINT64_MAX - step ? UINT64_MAX : (value + step - 1) / step * step;
}

inline std::uint64_t saturating_mul(std::uint64_t a, std::uint64_t b) {
  std::uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

// Times are in nanoseconds.
inline constexpr std::uint64_t kMicrosecond = 1'000;
inline constexpr std::uint64_t kMillisecond = 1'000'000;
inline constexpr std::uint64_t kSecond = 1'000'000'000;

inline std::uint64_t clock_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * kSecond + now.tv_nsec;
}

inline std::uint64_t monotonic_ns() { return clock_ns(CLOCK_MONOTONIC); }

// Folds a value into a hash, whose high bits are the good ones.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  return ((hash >> 29U ^ hash) + value) * 0x9e3779b97f4a7c15;
}

// A global that is built on first use and never destroyed: hooks run before this library's constructors would have,
// and after its destructors.
template <typename T>
class Lazy {
 public:
  T* operator->() {
    T* existing = value_.load(std::memory_order_acquire);
    if (existing != nullptr) return existing;
    T* fresh = new T();
    if (value_.compare_exchange_strong(existing, fresh)) return fresh;
    delete fresh;
    return existing;
  }

 private:
  std::atomic<T*> value_{nullptr};
};

template <typename Signature>
class FunctionRef;

// A borrowed callable, for passing "the call that the program made" out of a template.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename F>
  FunctionRef(const F& callable)
      : callable_(&callable),
        invoke_([](const void* f, Args... args) -> Result { return (*static_cast<const F*>(f))(args...); }) {}

  Result operator()(Args... args) const { return invoke_(callable_, args...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

using DriverCall = FunctionRef<CUresult()>;

}  // namespace tranche::guest

// Returns the driver's error, if there is one.
#define TRANCHE_TRY(expression)                                                \
  do {                                                                         \
    const ::tranche::abi::CUresult tranche_result = (expression);              \
    if (tranche_result != ::tranche::abi::CUDA_SUCCESS) return tranche_result; \
  } while (false)
