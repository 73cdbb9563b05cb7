// Defines the library's entry points.
//
//   SIM_CALL(symbol, since, parameters...) { body }
//   SIM_CALL_PT(symbol, suffix, since, parameters...) { body }    also defines the per-thread-stream variant
//   SIM_CALL_EARLY(symbol, since, parameters...) { body }         needs no cuInit, and takes no lock
//
// `since` is the CUDA version from which cuGetProcAddress gives this symbol. A body runs under the driver's lock and
// fails by throwing Failure.
#pragma once

#include <algorithm>
#include <tuple>

#include "sim/cuda/driver.h"

namespace tranche::sim {

// With these prototypes in sight, a definition that disagrees with the table of calls does not compile.
extern "C" {
#define TRANCHE_CUDA
#define TRANCHE_CALL(Result, symbol, ...) Result symbol(__VA_ARGS__);
#include "abi/calls.def"
}

enum class Variant : int { kEarly, kPlain, kPerThread };

// The linker gathers these into one array, which is complete before any constructor has run.
template <typename Signature>
struct alignas(32) EntryPoint {
  const char* symbol;
  Signature* address;
  int since;
  Variant variant;
};

CUresult enter(Variant variant, void (*run)(const void*), const void* body);

template <typename Body>
CUresult enter(Variant variant, const Body& body) {
  return enter(
      variant, [](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body);
}

template <typename... Params>
std::tuple<Params...> params_of(void (*)(Params...));
template <typename Signature, size_t Index>
using Param = std::tuple_element_t<Index, decltype(params_of(std::declval<Signature*>()))>;

}  // namespace tranche::sim

#define SIM_PARAMS_0(f)
#define SIM_PARAMS_1(f) Param<decltype(f), 0> a0
#define SIM_PARAMS_2(f) SIM_PARAMS_1(f), Param<decltype(f), 1> a1
#define SIM_PARAMS_3(f) SIM_PARAMS_2(f), Param<decltype(f), 2> a2
#define SIM_PARAMS_4(f) SIM_PARAMS_3(f), Param<decltype(f), 3> a3
#define SIM_PARAMS_5(f) SIM_PARAMS_4(f), Param<decltype(f), 4> a4
#define SIM_PARAMS_6(f) SIM_PARAMS_5(f), Param<decltype(f), 5> a5
#define SIM_PARAMS_7(f) SIM_PARAMS_6(f), Param<decltype(f), 6> a6
#define SIM_PARAMS_8(f) SIM_PARAMS_7(f), Param<decltype(f), 7> a7
#define SIM_PARAMS_9(f) SIM_PARAMS_8(f), Param<decltype(f), 8> a8
#define SIM_PARAMS_10(f) SIM_PARAMS_9(f), Param<decltype(f), 9> a9
#define SIM_PARAMS_11(f) SIM_PARAMS_10(f), Param<decltype(f), 10> a10
#define SIM_ARGS_0
#define SIM_ARGS_1 a0
#define SIM_ARGS_2 SIM_ARGS_1, a1
#define SIM_ARGS_3 SIM_ARGS_2, a2
#define SIM_ARGS_4 SIM_ARGS_3, a3
#define SIM_ARGS_5 SIM_ARGS_4, a4
#define SIM_ARGS_6 SIM_ARGS_5, a5
#define SIM_ARGS_7 SIM_ARGS_6, a6
#define SIM_ARGS_8 SIM_ARGS_7, a7
#define SIM_ARGS_9 SIM_ARGS_8, a8
#define SIM_ARGS_10 SIM_ARGS_9, a9
#define SIM_ARGS_11 SIM_ARGS_10, a10
#define SIM_TWELFTH(a, b, c, d, e, f, g, h, i, j, k, l, ...) l
#define SIM_COUNT(...) SIM_TWELFTH(__VA_ARGS__ __VA_OPT__(, ) 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, )

#define SIM_EXPORT_N(symbol, since, variant, body, count)                                                \
  extern "C" CUresult symbol(SIM_PARAMS_##count(body)) {                                                 \
    return enter(Variant::variant, [&] { body(SIM_ARGS_##count); });                                     \
  }                                                                                                      \
  [[gnu::used, gnu::section("sim_entry_points")]] constinit EntryPoint<decltype(symbol)> entry_##symbol{ \
      #symbol, symbol, since, Variant::variant};
#define SIM_EXPORT(symbol, since, variant, body, count) SIM_EXPORT_N(symbol, since, variant, body, count)

#define SIM_DEFINE(symbol, since, variant, ...) \
  static void symbol##_body(__VA_ARGS__);       \
  SIM_EXPORT(symbol, since, variant, symbol##_body, SIM_COUNT(__VA_ARGS__))

#define SIM_CALL(symbol, since, ...) \
  SIM_DEFINE(symbol, since, kPlain, __VA_ARGS__) static void symbol##_body(__VA_ARGS__)
#define SIM_CALL_EARLY(symbol, since, ...) \
  SIM_DEFINE(symbol, since, kEarly, __VA_ARGS__) static void symbol##_body(__VA_ARGS__)
// Per-thread streams came with CUDA 7.0.
#define SIM_CALL_PT(symbol, suffix, since, ...)                                                           \
  SIM_DEFINE(symbol, since, kPlain, __VA_ARGS__)                                                          \
  SIM_EXPORT(symbol##_##suffix, std::max(since, 7000), kPerThread, symbol##_body, SIM_COUNT(__VA_ARGS__)) \
  static void symbol##_body(__VA_ARGS__)
