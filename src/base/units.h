// Sizes, shares and durations, as people type them and as Tranche prints them.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "base/clock.h"

namespace tranche {

inline constexpr std::uint64_t kMiB = 1ULL << 20U;
inline constexpr std::uint64_t kGiB = 1ULL << 30U;

constexpr std::uint64_t down_to_mib(std::uint64_t bytes) { return bytes / kMiB * kMiB; }
constexpr std::uint64_t up_to_mib(std::uint64_t bytes) { return down_to_mib(bytes + kMiB - 1); }

// A part of one card. It may exceed the whole, in a quota.
struct Share {
  std::uint32_t basis_points = 0;

  static constexpr Share percent(std::uint32_t value) { return {value * 100}; }
  std::uint64_t of(std::uint64_t whole) const;  // rounded down
  Share& operator+=(Share other) {
    basis_points += other.basis_points;
    return *this;
  }
  friend Share operator+(Share a, Share b) { return a += b; }
  friend Share operator-(Share a, Share b) { return {a > b ? a.basis_points - b.basis_points : 0}; }
  friend bool operator==(Share, Share) = default;
  friend std::strong_ordering operator<=>(Share a, Share b) { return a.basis_points <=> b.basis_points; }
};
inline constexpr Share kWholeShare = Share::percent(100);

// Bytes, or a share of whichever card the partition lands on.
using Size = std::variant<std::uint64_t, Share>;

std::uint64_t parse_bytes(std::string_view spelling);
Share parse_share(std::string_view spelling);
Size parse_size(std::string_view spelling);
Duration parse_duration(std::string_view spelling);

// Exact spellings, which parse to the same value.
std::string spell(Share share);
std::string spell(const Size& size);
std::string spell(Duration duration);

// For people: "11.2 GiB".
std::string approximate(std::uint64_t bytes);

constexpr std::uint64_t minus(std::uint64_t a, std::uint64_t b) { return a > b ? a - b : 0; }

}  // namespace tranche
