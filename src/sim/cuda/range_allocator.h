// Best-fit allocation of address ranges.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace tranche::sim {

class RangeAllocator {
 public:
  using Address = std::uint64_t;

  RangeAllocator(Address start, Address size) { add(start, size); }

  // Takes the range at `wanted` if that is free, and otherwise any other.
  std::optional<Address> take(Address size, Address alignment, Address wanted = 0) {
    if (auto gap = by_start_.upper_bound(wanted); wanted != 0 && gap != by_start_.begin()) {
      const auto [start, length] = *--gap;
      if (wanted % alignment == 0 && fits(start, length, wanted, size)) return cut(start, length, wanted, size);
    }
    for (auto gap = by_size_.lower_bound({size, 0}); gap != by_size_.end(); ++gap) {
      const auto [length, start] = *gap;
      const Address aligned = (start + alignment - 1) / alignment * alignment;
      if (fits(start, length, aligned, size)) return cut(start, length, aligned, size);
    }
    return std::nullopt;
  }

  void give_back(Address start, Address size) {
    if (const auto next = by_start_.find(start + size); next != by_start_.end()) size += remove(next->first);
    if (auto before = by_start_.lower_bound(start); before != by_start_.begin()) {
      const auto [earlier, length] = *--before;
      if (earlier + length == start) return add(earlier, remove(earlier) + size);
    }
    add(start, size);
  }

 private:
  static bool fits(Address start, Address length, Address at, Address size) {
    return size <= length && at - start <= length - size;
  }

  Address cut(Address start, Address length, Address at, Address size) {
    remove(start);
    add(start, at - start);
    add(at + size, start + length - at - size);
    return at;
  }

  void add(Address start, Address size) {
    if (size == 0) return;
    by_start_.emplace(start, size);
    by_size_.emplace(size, start);
  }

  Address remove(Address start) {
    const Address size = by_start_.extract(start).mapped();
    by_size_.erase({size, start});
    return size;
  }

  std::map<Address, Address> by_start_;
  std::set<std::pair<Address, Address>> by_size_;
};

}  // namespace tranche::sim
