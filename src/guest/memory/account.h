// What this process holds on each GPU, by kind. The sum is its slot in the partition's ledger.
#pragma once

#include <optional>

#include "guest/link/support.h"

namespace tranche::guest::account {

enum class Kind {
  kAllocated,      // allocations whose size the guest knows
  kUnattributed,   // the same, but NVML gives them to no process: managed memory
  kPooled,         // what the driver keeps for stream-ordered and graph allocations, as it last reported
  kPooledManaged,  // the same, for pools of managed memory
  kMoved,          // allocations that are on the host while the partition is suspended
  kInherited,      // shared blocks whose owner has gone, which NVML gives to no process
  kDriver,         // contexts, code and stacks: what NVML sees beyond the others, or an estimate until it has looked
};

std::uint64_t limit(unsigned gpu);
std::uint64_t partition_use(unsigned gpu);
bool has_allowance(unsigned gpu);

// By the partition's limit or by this process's own, whichever leaves less.
std::uint64_t apparent_size(unsigned gpu);
std::uint64_t room(unsigned gpu);
bool over_limit(unsigned gpu);

// Brackets a driver call that changes this process's memory, and holds room for it. While one exists, the account
// and the card may disagree, so no measurement is believed. What is not committed is given back.
class Change {
 public:
  explicit Change(unsigned gpu);
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change();

  // Takes room if the partition has it or the daemon gives it. Most callers want budget::charge, which first makes
  // room. With `doubts_allowance`, the daemon is asked even within an allowance.
  bool try_reserve(std::uint64_t bytes, Kind kind = Kind::kAllocated, bool doubts_allowance = false);
  void commit(Kind kind, std::uint64_t bytes);
  void credit(Kind kind, std::uint64_t bytes);
  void transfer(Kind from, Kind to, std::uint64_t bytes);

 private:
  bool reserve_within(std::uint64_t bytes, FunctionRef<std::uint64_t()> ceiling);

  unsigned gpu_;
  std::uint64_t reserved_ = 0;
};

std::uint64_t held(unsigned gpu, Kind kind);
void set(unsigned gpu, Kind kind, std::uint64_t bytes);

// Sets kDriver from what `read` says the process holds in all, unless a Change overlapped the reading.
bool reconcile(unsigned gpu, FunctionRef<std::optional<std::uint64_t>()> read);

}  // namespace tranche::guest::account
