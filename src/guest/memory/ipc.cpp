#include "guest/memory/ipc.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "guest/link/devices.h"
#include "guest/link/door.h"
#include "guest/link/driver.h"
#include "guest/link/partition.h"
#include "guest/link/thread.h"
#include "guest/memory/driver_blocks.h"
#include "guest/memory/ipc_channel.h"
#include "guest/memory/ipc_import.h"
#include "guest/memory/ipc_owners.h"
#include "guest/memory/ranges.h"

namespace tranche::guest::ipc {
namespace {

using ipc_channel::Ticket;

constexpr std::uint64_t kLongestPauseNs = 20 * kMillisecond;

struct Imports {
  std::mutex opening;  // makes opens of one handle take turns; taken first
  std::mutex mutex;
  std::map<CUdeviceptr, Import> by_base;
};
constinit Lazy<Imports> imports;
constinit std::atomic<bool> others_pay{false};  // for an orphan that this process has open

std::optional<CUdeviceptr> reopen(const Ticket& ticket, CUcontext context) {
  const Lock lock(imports->mutex);
  for (auto& [base, import] : imports->by_base) {
    if (import.opens == 0 || import.owner != ticket.owner || import.owner_block_id != ticket.block_id ||
        import.block.context != context)
      continue;
    ++import.opens;
    return import.block.base;
  }
  return std::nullopt;
}

void inherit_from(std::uint64_t owner) {
  const Lock lock(imports->mutex);
  for (auto& [base, import] : imports->by_base) {
    if (import.owner != owner) continue;
    import.inherit();
    if (!import.inherited) others_pay = true;
  }
}

// Memory on a GPU that this process does not see could not be made again here, should its keeper die.
void find_home(Import& import, unsigned gpu) {
  int count = 0;
  cuda.cuDeviceGetCount(&count);
  for (CUdevice device = 0; device < count; ++device) {
    if (devices::gpu_of(device) != gpu) continue;
    import.home = device;
    import.gpu = gpu;
  }
  if (!import.home) import.share->pin();
}

void unmap(const retire::Item& item) {
  std::unique_lock lock(imports->mutex);
  const auto node = imports->by_base.extract(item.address);
  lock.unlock();
  if (!node.empty()) node.mapped().discard();
}

CUresult open_ticket(CUdeviceptr* address, const Ticket& ticket) {
  contexts::Context context{};
  TRANCHE_TRY(contexts::current(context));
  if (ipc_channel::issued_here(ticket)) return CUDA_ERROR_INVALID_CONTEXT;

  const Lock turn(imports->opening);
  if (const std::optional<CUdeviceptr> known = reopen(ticket, context.root)) {
    *address = *known;
    return CUDA_SUCCESS;
  }

  ipc_channel::Offer offer{};
  ipc_channel::Descriptors descriptors{};
  TRANCHE_TRY(ipc_channel::redeem(ticket, offer, descriptors));
  Import import{{}, ticket.owner, ticket.block_id, {}, context.gpu, std::move(descriptors.share)};
  const CUresult result = import.import(descriptors.memory, offer.mapping_bytes, only(context.device));
  ::close(descriptors.memory);
  if (result != CUDA_SUCCESS) {
    ::close(descriptors.lifeline);
    return result;
  }

  *address = import.base + (ticket.address - offer.mapping_base);
  import.block = {*address, offer.block_bytes, heap::next_block_id(), context.root};
  if (import.share && offer.sibling_gpu != 0) find_home(import, offer.sibling_gpu - 1);
  {
    const Lock lock(imports->mutex);
    const CUdeviceptr base = import.base;
    imports->by_base[base] = std::move(import);
  }
  ipc_owners::watch(ticket.owner, descriptors.lifeline, inherit_from);
  return CUDA_SUCCESS;
}

}  // namespace

std::optional<CUresult> export_block(CUipcMemHandle* handle, CUdeviceptr address) {
  if (!heap::contains(address)) {
    driver_blocks::forget(address);
    return std::nullopt;
  }
  const std::optional<heap::Block> block = heap::block_at(address);
  if (!block || handle == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Ticket ticket{};
  TRANCHE_TRY(ipc_channel::issue(*block, ticket));
  *handle = std::bit_cast<CUipcMemHandle>(ticket);
  return CUDA_SUCCESS;
}

std::optional<CUresult> open(CUdeviceptr* address, const CUipcMemHandle& handle, unsigned flags) {
  const auto ticket = std::bit_cast<Ticket>(handle);
  if (ticket.magic != Ticket::kMagic) return std::nullopt;
  if (address == nullptr || flags > CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  // The owner may be suspended. This call then waits at the door between tries, or it would keep its own partition
  // from draining.
  for (std::uint64_t pause_ns = kMillisecond;; pause_ns = std::min(2 * pause_ns, kLongestPauseNs)) {
    if (const CUresult result = open_ticket(address, ticket); result != CUDA_ERROR_NOT_READY) return result;
    sleep_for(pause_ns);
    TRANCHE_TRY(door::wait());
  }
}

std::optional<CUresult> close(CUdeviceptr address) {
  std::unique_lock lock(imports->mutex);
  const auto found = find_range(imports->by_base, address);
  if (found == imports->by_base.end()) return std::nullopt;
  if (found->second.block.base != address || found->second.opens == 0) return CUDA_ERROR_INVALID_VALUE;
  if (--found->second.opens != 0) return CUDA_SUCCESS;
  const retire::Item item{found->second.block.context, found->first, found->second.bytes, unmap};
  lock.unlock();
  return retire::after_context(item);
}

void close_all_of(CUcontext context) {
  const Lock lock(imports->mutex);
  std::erase_if(imports->by_base, [&](const auto& entry) {
    if (entry.second.block.context == context) entry.second.discard();
    return entry.second.block.context == context;
  });
}

bool contains(CUdeviceptr address) {
  const Lock lock(imports->mutex);
  return find_range(imports->by_base, address) != imports->by_base.end();
}

std::optional<heap::Block> block_at(CUdeviceptr address) {
  const Lock lock(imports->mutex);
  const auto found = find_range(imports->by_base, address);
  if (found == imports->by_base.end()) return std::nullopt;
  const heap::Block& block = found->second.block;
  return address - block.base < block.bytes ? std::optional(block) : std::nullopt;
}

void keep_resident(CUdeviceptr address, size_t bytes) {
  const Lock lock(imports->mutex);
  for_each_overlap(imports->by_base, address, bytes, [](const Import& import) {
    if (import.share) import.share->pin();
  });
}

// The caller may hold any lock, so this waits only a while for its own. The caller will come again.
void inherit_orphans() {
  constexpr std::uint64_t kPatienceNs = 100 * kMillisecond, kPauseNs = kMillisecond / 10;
  const std::vector<std::uint64_t> dead = ipc_owners::just_died();
  if (dead.empty() && (!others_pay || partition::forked_from_guest())) return;
  std::unique_lock lock(imports->mutex, std::defer_lock);
  for (const std::uint64_t deadline_ns = monotonic_ns() + kPatienceNs; !lock.try_lock(); sleep_for(kPauseNs)) {
    if (monotonic_ns() > deadline_ns) return;
  }
  bool left = false;
  for (auto& [base, import] : imports->by_base) {
    if (import.orphaned || std::ranges::count(dead, import.owner) > 0) import.inherit();
    left = left || (import.orphaned && !import.inherited);
  }
  others_pay = left;
}

void list_inherited(std::vector<Piece>& pieces) {
  const Lock lock(imports->mutex);
  for (auto& [base, import] : imports->by_base) {
    if (import.take_over() && !import.share->must_stay()) pieces.push_back(import.as_piece());
  }
}

void let_go() {
  const Lock lock(imports->mutex);
  for (auto& [base, import] : imports->by_base) import.let_go();
}

CUresult take_back() {
  const Lock lock(imports->mutex);
  CUresult worst = CUDA_SUCCESS;
  for (auto& [base, import] : imports->by_base) {
    const CUresult result = import.take_back();
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) return result;
    if (result != CUDA_SUCCESS) worst = result;
  }
  return worst;
}

bool waits_for_keepers() {
  const Lock lock(imports->mutex);
  return std::ranges::any_of(imports->by_base, [](const auto& entry) { return entry.second.waits; });
}

bool has_orphans() {
  const Lock lock(imports->mutex);
  return std::ranges::any_of(imports->by_base,
                             [](const auto& entry) { return entry.second.waits && entry.second.share->try_keep(); });
}

}  // namespace tranche::guest::ipc
