// Copies between a card and host memory. The driver cannot pin memory and start transfers at once, so chunks of what
// is not pinned yet go through a ring of pinned slots, and three kinds of work overlap:
//
//   the pump    one thread that starts the transfers and waits for them, and so the only one that spins in the driver
//   the crew    threads that copy between slots and host memory, and take that memory's pages
//   the caller  makes each load ready before its first chunk, and puts it away after its last
#pragma once

#include <cstddef>
#include <span>

#include "guest/link/support.h"
#include "guest/swap/ring.h"

namespace tranche::guest::swap::ferry {

// benchmarks/pieces/ferry_rate.cpp measures other values.
inline constexpr size_t kSlotBytes = 4 * kMiB;
struct Tuning {
  unsigned crew;
  unsigned in_flight = 3;  // transfers; a neighbour's own copy may queue behind them all
  bool populates = true;
  bool streams = true;
};

// As large a crew as the cores allow and the bytes are worth.
Tuning tuning_for(std::uint64_t bytes);

// With fewer slots a crossing is slower, and it needs one.
inline size_t slots_for(const Tuning& tuning) { return tuning.crew + tuning.in_flight + tuning.crew / 4; }

enum class Direction { kToHost, kToCard };

// Whole pages of host memory.
using Load = std::span<std::byte>;

struct Steps {
  // On the caller's thread, with the ring's context current, for each load in order. The first failure ends both.
  FunctionRef<CUresult(size_t load, CUdeviceptr& address)> before;
  FunctionRef<CUresult(size_t load)> after;
  // On any thread. Once it is false, the crossing ends with CUDA_ERROR_NOT_READY.
  FunctionRef<bool()> goes_on;
};

// What lies in `pinned`, whose slices are multiples of a slot, crosses directly. No transfer is running when this
// returns.
CUresult carry(const Ring& ring, const Tuning& tuning, Direction direction, std::span<const Load> loads,
               const Steps& steps, std::span<std::byte> pinned = {});

}  // namespace tranche::guest::swap::ferry
