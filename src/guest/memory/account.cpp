#include "guest/memory/account.h"

#include <array>

#include "guest/link/partition.h"
#include "guest/memory/loan.h"

namespace tranche::guest::account {
namespace {

struct Account {
  std::mutex mutex;  // nothing else is taken while it is held
  std::array<std::uint64_t, static_cast<size_t>(Kind::kDriver) + 1> by_kind{};
  std::uint64_t reserved = 0;
  unsigned open_changes = 0;
  std::uint64_t changes_begun = 0;

  std::uint64_t& operator[](Kind kind) { return by_kind[static_cast<size_t>(kind)]; }
};
constinit std::array<Account, wire::kMaxGpus> accounts;

// The ledger is written from the account and never read back into it, so it cannot drift.
void publish(unsigned gpu) {
  Account& account = accounts[gpu];
  std::uint64_t total = account.reserved;
  for (const std::uint64_t bytes : account.by_kind) total += bytes;
  partition::slot().charged_bytes[gpu] = total;
  partition::slot().moved_bytes[gpu] = account[Kind::kMoved];
  partition::slot().unattributed_bytes[gpu] = account[Kind::kUnattributed] + account[Kind::kPooledManaged];
}

std::uint64_t process_limit(unsigned gpu) {
  const std::uint64_t bytes = partition::grant().gpus[gpu].process_limit_bytes;
  return bytes != 0 ? bytes : UINT64_MAX;
}

std::uint64_t process_use(unsigned gpu) {
  return partition::has_slot() ? partition::slot().charged_bytes[gpu].load() : 0;
}
std::uint64_t process_room(unsigned gpu) { return wire::saturating_sub(process_limit(gpu), process_use(gpu)); }

}  // namespace

std::uint64_t limit(unsigned gpu) { return partition::grant().gpus[gpu].memory_limit_bytes.load(); }
std::uint64_t partition_use(unsigned gpu) { return wire::used_bytes(partition::ledger(), gpu); }
bool has_allowance(unsigned gpu) { return partition::grant().gpus[gpu].memory_allowance_bytes != 0; }

std::uint64_t apparent_size(unsigned gpu) { return std::min(limit(gpu), process_limit(gpu)); }

std::uint64_t room(unsigned gpu) {
  return std::min(wire::saturating_sub(limit(gpu), partition_use(gpu)), process_room(gpu));
}

bool over_limit(unsigned gpu) { return partition_use(gpu) > limit(gpu) || process_use(gpu) > process_limit(gpu); }

Change::Change(unsigned gpu) : gpu_(gpu) {
  const Lock lock(accounts[gpu_].mutex);
  ++accounts[gpu_].open_changes;
  ++accounts[gpu_].changes_begun;
}

Change::~Change() {
  const Lock lock(accounts[gpu_].mutex);
  --accounts[gpu_].open_changes;
  accounts[gpu_].reserved -= reserved_;
  publish(gpu_);
}

bool Change::try_reserve(std::uint64_t bytes, Kind kind, bool doubts_allowance) {
  if (bytes == 0) return true;
  const wire::GpuGrant& grant = partition::grant().gpus[gpu_];
  const auto allowed = [&] {
    const std::uint64_t allowance = grant.memory_allowance_bytes;
    return allowance != 0 ? std::min(allowance, limit(gpu_)) : limit(gpu_);
  };
  // The allowance may hold what others have lent, which is only for memory that can be taken back.
  const bool fixed = kind == Kind::kUnattributed || kind == Kind::kPooledManaged;
  const bool must_ask =
      fixed && has_allowance(gpu_) &&
      wire::saturating_add(wire::unattributed_bytes(partition::ledger(), gpu_), bytes) > grant.memory_request_bytes;
  if (!must_ask && !doubts_allowance && reserve_within(bytes, allowed)) return true;

  // Another of the partition's processes may take what was granted.
  constexpr unsigned kMostAsks = 16;
  for (unsigned asks = 0; asks < kMostAsks && bytes <= room(gpu_); ++asks) {
    const loan::Ask ask(gpu_, bytes, fixed || kind == Kind::kDriver);
    const loan::Outcome outcome = loan::Ask::wait();
    if (outcome == loan::Outcome::kRefused) return false;
    // The request is the partition's own with or without a daemon, as far as the card has room.
    if (outcome == loan::Outcome::kUnanswered) {
      return reserve_within(bytes, [&] { return std::min(grant.memory_request_bytes.load(), limit(gpu_)); });
    }
    if (reserve_within(bytes, allowed)) return true;
  }
  return false;
}

// The daemon lowers an allowance and then reads the ledger, so it sees this charge, or this sees the new ceiling.
bool Change::reserve_within(std::uint64_t bytes, FunctionRef<std::uint64_t()> ceiling) {
  const Lock lock(accounts[gpu_].mutex);
  if (bytes > process_room(gpu_)) return false;
  for (;;) {
    const std::uint64_t most = ceiling();
    if (!wire::try_charge(partition::ledger(), partition::slot(), gpu_, bytes, most)) return false;
    if (ceiling() >= most) break;
    publish(gpu_);
  }
  accounts[gpu_].reserved += bytes;
  reserved_ += bytes;
  return true;
}

void Change::commit(Kind kind, std::uint64_t bytes) {
  const Lock lock(accounts[gpu_].mutex);
  const std::uint64_t covered = std::min(bytes, reserved_);
  reserved_ -= covered;
  accounts[gpu_].reserved -= covered;
  accounts[gpu_][kind] += bytes;
  publish(gpu_);
}

void Change::credit(Kind kind, std::uint64_t bytes) {
  const Lock lock(accounts[gpu_].mutex);
  accounts[gpu_][kind] = wire::saturating_sub(accounts[gpu_][kind], bytes);
  publish(gpu_);
}

void Change::transfer(Kind from, Kind to, std::uint64_t bytes) {
  const Lock lock(accounts[gpu_].mutex);
  accounts[gpu_][from] = wire::saturating_sub(accounts[gpu_][from], bytes);
  accounts[gpu_][to] += bytes;
  publish(gpu_);
}

std::uint64_t held(unsigned gpu, Kind kind) {
  const Lock lock(accounts[gpu].mutex);
  return accounts[gpu][kind];
}

void set(unsigned gpu, Kind kind, std::uint64_t bytes) {
  const Lock lock(accounts[gpu].mutex);
  accounts[gpu][kind] = bytes;
  publish(gpu);
}

bool reconcile(unsigned gpu, FunctionRef<std::optional<std::uint64_t>()> read) {
  Account& account = accounts[gpu];
  std::unique_lock lock(account.mutex);
  if (account.open_changes != 0) return false;
  const std::uint64_t changes_before = account.changes_begun;
  lock.unlock();

  const std::optional<std::uint64_t> total = read();

  lock.lock();
  if (!total || account.changes_begun != changes_before) return false;
  account[Kind::kDriver] = wire::saturating_sub(*total, account[Kind::kAllocated] + account[Kind::kPooled]);
  publish(gpu);
  return true;
}

}  // namespace tranche::guest::account
