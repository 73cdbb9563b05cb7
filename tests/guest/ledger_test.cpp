#include "wire/ledger.h"

#include <gtest/gtest.h>

#include <memory>
#include <thread>
#include <vector>

namespace tranche::wire {
namespace {

TEST(Ledger, RacingChargesFillTheLimitAndNeverPassIt) {
  constexpr unsigned kThreads = 8;
  constexpr std::uint64_t kLimit = 3;
  const auto ledger = std::make_unique<Ledger>();
  ledger->slots_reached = kThreads;
  std::atomic<std::uint64_t> granted{0};
  std::atomic<std::uint64_t> excess{0};
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (unsigned slot = 0; slot < kThreads; ++slot) {
      threads.emplace_back([&, slot] {
        for (int round = 0; round < 100'000; ++round) {
          if (!try_charge(*ledger, ledger->slots[slot], 0, 1, kLimit)) continue;
          if (++granted > kLimit) ++excess;
          if (round % 16 == 0) std::this_thread::yield();
          --granted;
          --ledger->slots[slot].charged_bytes[0];
        }
      });
    }
  }
  EXPECT_EQ(excess, 0U);
  EXPECT_EQ(used_bytes(*ledger, 0), 0U);
  EXPECT_TRUE(try_charge(*ledger, ledger->slots[0], 0, kLimit, kLimit));
  EXPECT_FALSE(try_charge(*ledger, ledger->slots[1], 0, 1, kLimit));
}

TEST(Ledger, GarbageSaturatesAndStaysInBounds) {
  const auto ledger = std::make_unique<Ledger>();
  ledger->slots_reached = UINT32_MAX;
  for (Slot& slot : ledger->slots) slot.charged_bytes[0] = UINT64_MAX / 2;
  EXPECT_EQ(used_bytes(*ledger, 0), UINT64_MAX);
  EXPECT_FALSE(try_charge(*ledger, ledger->slots[0], 0, 1, UINT64_MAX));
}

}  // namespace
}  // namespace tranche::wire
