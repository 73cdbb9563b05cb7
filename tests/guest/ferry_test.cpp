// The simulated GPU runs one call at a time, and a small host gives the ferry one thread, so larger crews meet it here.
#include "guest/swap/ferry.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <vector>

#include "guest/link/driver.h"

constinit tranche::abi::Cuda tranche::guest::cuda;

namespace tranche::guest::swap {
namespace {

constexpr size_t kPage = 4096;

// A driver whose transfers happen as late as it is allowed to let them.
struct LazyDriver {
  struct Transfer {
    void* to;
    const void* from;
    size_t bytes;
  };

  static CUresult start(void* to, const void* from, size_t bytes) {
    if (transfers_until_failure-- == 0) return CUDA_ERROR_ILLEGAL_ADDRESS;
    latest = {to, from, bytes};
    started.push_back(latest);
    return CUDA_SUCCESS;
  }

  static void install() {
    constexpr auto kSucceed = [](auto...) { return CUDA_SUCCESS; };
    cuda.cuCtxPushCurrent_v2.address = kSucceed;
    cuda.cuCtxPopCurrent_v2.address = kSucceed;
    cuda.cuStreamCreate.address = kSucceed;
    cuda.cuMemHostRegister_v2.address = kSucceed;
    cuda.cuEventCreate.address = [](CUevent* event, unsigned) {
      *event = reinterpret_cast<CUevent>(++events);
      return CUDA_SUCCESS;
    };
    cuda.cuMemcpyDtoHAsync_v2.address = [](void* to, CUdeviceptr from, size_t bytes, CUstream) {
      return start(to, reinterpret_cast<void*>(from), bytes);
    };
    cuda.cuMemcpyHtoDAsync_v2.address = [](CUdeviceptr to, const void* from, size_t bytes, CUstream) {
      return start(reinterpret_cast<void*>(to), from, bytes);
    };
    cuda.cuEventRecord.address = [](CUevent event, CUstream) {
      pending[event] = latest;
      most_pending = std::max(most_pending, pending.size());
      return CUDA_SUCCESS;
    };
    cuda.cuEventSynchronize.address = [](CUevent event) {
      const Transfer transfer = pending.extract(event).mapped();
      std::memcpy(transfer.to, transfer.from, transfer.bytes);
      return CUDA_SUCCESS;
    };
    cuda.cuStreamSynchronize.address = [](CUstream) {
      while (!pending.empty()) cuda.cuEventSynchronize(pending.begin()->first);
      return CUDA_SUCCESS;
    };
    transfers_until_failure = SIZE_MAX;
    started.clear();
  }

  static inline std::uintptr_t events = 0;
  static inline Transfer latest{};
  static inline std::vector<Transfer> started;
  static inline std::map<CUevent, Transfer> pending;
  static inline size_t most_pending = 0;
  static inline size_t transfers_until_failure = 0;
};

// The parameter is the crew. With none, the caller stands in for it.
class Ferry : public testing::TestWithParam<unsigned> {
 protected:
  static constexpr size_t kLoads = 20;
  static constexpr size_t kBytes = kLoads * (kLoads + 1) / 2 * kPage;

  void SetUp() override {
    LazyDriver::install();
    while (ring_.slots().size() < ferry::slots_for(tuning_)) ASSERT_EQ(ring_.grow(), CUDA_SUCCESS);
    for (size_t load = 0, at = 0; load < kLoads; at += ++load * kPage) {
      loads_.emplace_back(host_.data() + at, (load + 1) * kPage);
    }
  }

  static void number(const HostPages& pages, std::uint32_t first) {
    auto* words = reinterpret_cast<std::uint32_t*>(pages.data());
    std::iota(words, words + kBytes / sizeof first, first);  // NOLINT(bugprone-sizeof-expression): a count of words
  }

  CUresult carry(ferry::Direction direction, std::span<std::byte> pinned = {}) {
    arrived_ = 0;
    const auto on_card = [&](size_t load) { return card_.data() + (loads_[load].data() - host_.data()); };
    const auto before = [&](size_t load, CUdeviceptr& address) {
      address = reinterpret_cast<CUdeviceptr>(on_card(load));
      return CUDA_SUCCESS;
    };
    const auto after = [&](size_t load) {
      EXPECT_EQ(load, arrived_++);
      EXPECT_EQ(std::memcmp(on_card(load), loads_[load].data(), loads_[load].size()), 0);
      return CUDA_SUCCESS;
    };
    return ferry::carry(ring_, tuning_, direction, loads_, {before, after, [] { return true; }}, pinned);
  }

  const ferry::Tuning tuning_{.crew = GetParam()};
  Ring ring_{nullptr, 3 * kPage};
  HostPages card_{kBytes};
  HostPages host_{kBytes};
  std::vector<ferry::Load> loads_;
  size_t arrived_ = 0;
};

TEST_P(Ferry, ALoadIsPutAwayOnlyOnceAllOfItHasArrived) {
  number(card_, 1);
  EXPECT_EQ(carry(ferry::Direction::kToHost), CUDA_SUCCESS);
  EXPECT_EQ(arrived_, kLoads);
  number(host_, 2);
  EXPECT_EQ(carry(ferry::Direction::kToCard), CUDA_SUCCESS);
  EXPECT_EQ(arrived_, kLoads);
  EXPECT_EQ(*reinterpret_cast<std::uint32_t*>(card_.data()), 2U);
  EXPECT_LE(LazyDriver::most_pending, tuning_.in_flight);
}

TEST_P(Ferry, WhatIsPinnedCrossesDirectlyAndNoTransferSpansTwoSlices) {
  const size_t slice = 2 * ring_.slot_bytes();
  const std::span pinned(host_.data(), 17 * slice);  // it ends within a load
  number(card_, 1);
  EXPECT_EQ(carry(ferry::Direction::kToHost, pinned), CUDA_SUCCESS);
  size_t direct_bytes = 0;
  for (const LazyDriver::Transfer& transfer : LazyDriver::started) {
    const size_t at = reinterpret_cast<std::uintptr_t>(transfer.to) - reinterpret_cast<std::uintptr_t>(host_.data());
    if (at >= kBytes) continue;
    direct_bytes += transfer.bytes;
    EXPECT_EQ(at / slice, (at + transfer.bytes - 1) / slice);
  }
  EXPECT_EQ(direct_bytes, pinned.size());
  number(host_, 2);
  EXPECT_EQ(carry(ferry::Direction::kToCard, pinned), CUDA_SUCCESS);
  EXPECT_EQ(arrived_, kLoads);
}

TEST_P(Ferry, AFailureEndsItWithNoTransferRunning) {
  number(card_, 1);
  LazyDriver::transfers_until_failure = 30;
  EXPECT_EQ(carry(ferry::Direction::kToHost), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_LT(arrived_, kLoads);
  EXPECT_TRUE(LazyDriver::pending.empty());
}

INSTANTIATE_TEST_SUITE_P(Crews, Ferry, testing::Values(0, 1, 8));

}  // namespace
}  // namespace tranche::guest::swap
