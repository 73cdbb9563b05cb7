#include "guest/memory/mapped_pools.h"

#include <algorithm>
#include <list>
#include <span>

#include "guest/link/devices.h"
#include "guest/link/thread.h"
#include "guest/memory/arena.h"
#include "guest/memory/budget.h"
#include "guest/memory/heap.h"
#include "guest/memory/ranges.h"

namespace tranche::guest::mapped_pools {
namespace {

using Held = std::unique_lock<std::mutex>;

constexpr std::uint64_t kPageBytes = Arena::kPageBytes;
constexpr std::uint64_t kPatienceForFreesNs = kSecond;

struct Pool {
  CUmemoryPool handle;
  CUdevice device;
  unsigned gpu;
  std::uint64_t most_bytes;  // that it may reserve
  DeviceSet writers = only(device);
  DeviceSet readers = 0;
  bool closed = false;
  bool may_add_waits = true;
  std::uint64_t release_threshold = 0;
  std::uint64_t used = 0;
  std::uint64_t used_high = 0;
  std::uint64_t reserved_high = 0;
  Arena arena{};
};

struct Table {
  // Never held while waiting for the device or for room, nor while a page is made or destroyed. A pool outlives its
  // pages, so one that is not ready keeps it listed meanwhile. Nothing else is taken.
  std::mutex mutex;
  std::list<Pool> pools;
  Frees frees;
};
constinit Lazy<Table> table;
constinit std::atomic<bool> may_shrink{false};

// Up to the end of this namespace, the caller holds the lock. A function that is given it lets go of it for a while.
template <typename Predicate>
Pool* first(Predicate matches) {
  const auto found = std::ranges::find_if(table->pools, matches);
  return found != table->pools.end() ? &*found : nullptr;
}

Pool* find(CUmemoryPool handle) {
  return first([&](const Pool& pool) { return pool.handle == handle && !pool.closed; });
}

Pool* pool_at(CUdeviceptr address) {
  return first([&](const Pool& pool) { return pool.arena.contains(address); });
}

// Leaves the pool listed, even if it is closed and now empty.
void shrink(Pool& pool, std::uint64_t keep_bytes, Held& lock) {
  std::vector<Mapping> pages;
  {
    Frees::Search search(table->frees, Frees::kNoStream);
    pages = pool.arena.take_spare_pages(keep_bytes, search);
  }
  if (pages.empty()) return;
  lock.unlock();
  {
    account::Change change(pool.gpu);
    for (const Mapping& page : pages) page.destroy();
    change.credit(account::Kind::kAllocated, pages.size() * kPageBytes);
  }
  lock.lock();
  for (const Mapping& page : pages) {
    table->frees.forget(page.base, kPageBytes);
    pool.arena.pages.erase(page.base);
  }
}

constexpr std::uint64_t kKeepAll = UINT64_MAX;

void shrink_all(FunctionRef<std::uint64_t(const Pool&)> keep_bytes, Held& lock) {
  for (auto pool = table->pools.begin(); pool != table->pools.end();) {
    shrink(*pool, pool->closed ? 0 : keep_bytes(*pool), lock);
    if (pool->arena.has_page_to_spare(pool->release_threshold)) may_shrink = true;
    const bool gone = pool->closed && pool->arena.pages.empty();
    if (gone) pool->arena.close();
    pool = gone ? table->pools.erase(pool) : std::next(pool);
  }
}

// From what a page has to what its pool has.
CUresult update_access(const Mapping& page, const Pool& pool, DeviceSet writers, DeviceSet readers) {
  const RelaxedCapture relaxed;
  for (const auto& [devices, flags] :
       {std::pair<DeviceSet, int>{pool.writers & ~writers, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
        {pool.readers & ~readers, CU_MEM_ACCESS_FLAGS_PROT_READ},
        {(writers | readers) & ~(pool.writers | pool.readers), CU_MEM_ACCESS_FLAGS_PROT_NONE}}) {
    if (devices != 0) TRANCHE_TRY(page.set_access(devices, flags));
  }
  return CUDA_SUCCESS;
}

// Returns nothing if the partition has no room.
std::optional<CUresult> make_pages(const Pool& pool, std::vector<Mapping>& pages, Held& lock) {
  const DeviceSet writers = pool.writers;
  const auto make = [&] {
    for (auto page = pages.begin(); page != pages.end(); ++page) {
      const CUresult result = page->create(pool.device, kPageBytes, writers);
      if (result == CUDA_SUCCESS) continue;
      std::for_each(pages.begin(), page, [](const Mapping& made) { made.destroy(); });
      return result;
    }
    return CUDA_SUCCESS;
  };
  lock.unlock();
  const auto result = budget::try_charge(pool.gpu, account::Kind::kAllocated, pages.size() * kPageBytes, make);
  lock.lock();
  if (result != CUDA_SUCCESS) return result;
  for (const Mapping& page : pages) update_access(page, pool, writers, 0);
  return result;
}

void hand_out(Pool& pool, Arena::Block& block) {
  block.id = heap::next_block_id();
  pool.used += block.bytes;
  pool.used_high = std::max(pool.used_high, pool.used);
}

// One call of allocate(). Its steps say whether they have found the block.
struct Request {
  CUmemoryPool handle;
  size_t bytes;
  const Stream& stream;
  CUdeviceptr address = 0;
  CUresult error = CUDA_ERROR_OUT_OF_MEMORY;
  bool met_cap = false;

  bool reuse(Pool& pool, std::uint64_t clear_for) {
    Frees::Search search(table->frees, clear_for);
    const std::optional<CUdeviceptr> found = pool.arena.find_spare(bytes, search);
    if (!found) return false;
    if (clear_for != stream.serial && table->frees.follow(*found, bytes, stream.handle) != CUDA_SUCCESS) return false;
    hand_out(pool, pool.arena.claim(address = *found, bytes));
    return true;
  }

  std::optional<CUdeviceptr> find_room(Pool& pool) {
    // Twice what it can hold leaves room to place a block however the others lie.
    if (const CUresult result = pool.arena.open(2 * pool.most_bytes); result != CUDA_SUCCESS) {
      error = result;
      return std::nullopt;
    }
    Frees::Search search(table->frees, stream.serial);
    return pool.arena.find_room(bytes, search);
  }

  bool grow(Pool& pool, Held& lock) {
    met_cap = bytes > account::apparent_size(pool.gpu);
    const std::optional<CUdeviceptr> found = met_cap || bytes > pool.most_bytes ? std::nullopt : find_room(pool);
    if (!found) return false;
    Arena::Block& block = pool.arena.claim(*found, bytes);
    std::vector<Mapping> pages = pool.arena.list_missing(*found);

    // Spare pages elsewhere make way for the new ones, as when the driver remaps them. A quarter of slack lets a
    // program that repeats itself settle, where it could otherwise move pages in every round.
    const std::uint64_t peak = std::max(pool.used_high, pool.used + bytes);
    const std::uint64_t target = std::min(std::max(pool.arena.ready_bytes(), peak + peak / 4), pool.most_bytes);
    shrink(pool, target - std::min(target, pages.size() * kPageBytes), lock);

    std::optional<CUresult> result = CUDA_ERROR_OUT_OF_MEMORY;
    if (pool.arena.pages.size() * kPageBytes <= pool.most_bytes) result = make_pages(pool, pages, lock);
    if (result != CUDA_SUCCESS) {
      pool.arena.abandon(*found);
      may_shrink = true;
      met_cap = !result;
      error = result.value_or(CUDA_ERROR_OUT_OF_MEMORY);
      return false;
    }
    pool.arena.complete(address = *found, pages);
    pool.reserved_high = std::max(pool.reserved_high, pool.arena.ready_bytes());
    hand_out(pool, block);
    return true;
  }

  // As in the driver, a stream waits for another only when there is no more memory to be had. Failing that, its own
  // queue may hold frees, or lead to them. Scattered frees on other streams serve only once they have run, and the
  // wait for those is bounded, since they may in turn be waiting for this thread.
  bool wait_for_frees() {
    Held lock(table->mutex);
    Pool* pool = find(handle);
    if (pool != nullptr && pool->may_add_waits && reuse(*pool, Frees::kEveryStream)) return true;
    lock.unlock();
    {
      const RelaxedCapture relaxed;
      cuda.cuStreamSynchronize(stream.handle);
    }
    lock.lock();
    const std::uint64_t earlier = table->frees.count();
    const auto have_run = [&] { return Frees::Search(table->frees, Frees::kNoStream).all_clear(earlier); };
    const bool had_run = have_run();
    if (try_again(lock)) return true;
    if (had_run) return false;
    for (const std::uint64_t until_ns = monotonic_ns() + kPatienceForFreesNs;
         !have_run() && monotonic_ns() < until_ns;) {
      lock.unlock();
      sleep_for(200 * kMicrosecond);
      lock.lock();
    }
    return try_again(lock);
  }

  bool try_again(Held& lock) {
    Pool* pool = find(handle);
    return pool != nullptr && (reuse(*pool, stream.serial) || grow(*pool, lock));
  }
};

bool is_allocated(const Pool* pool, CUdeviceptr address) {
  if (pool == nullptr) return false;
  const auto block = pool->arena.blocks.find(address);
  return block != pool->arena.blocks.end() && block->second.id != 0;
}

// Returns the size of its addresses.
size_t take_back(Pool& pool, CUdeviceptr address) {
  const size_t bytes = pool.arena.release(address);
  pool.used -= bytes;
  if (pool.arena.ready_bytes() > pool.release_threshold) may_shrink.store(true, std::memory_order_relaxed);
  return Arena::aligned(bytes);
}

CUresult record(Frees::Mark& mark, CUstream stream) {
  if (mark.event == nullptr) {
    const RelaxedCapture relaxed;
    const ContextScope scope(mark.context);
    TRANCHE_TRY(scope.result());
    TRANCHE_TRY(cuda.cuEventCreate(&mark.event, CU_EVENT_DISABLE_TIMING));
  }
  return cuda.cuEventRecord(mark.event, stream);
}

}  // namespace

void add(CUmemoryPool pool, const CUmemPoolProps& properties) {
  if (properties.allocType != CU_MEM_ALLOCATION_TYPE_PINNED || properties.handleTypes != 0 || properties.usage != 0 ||
      properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
    return;
  }
  const CUdevice device = properties.location.id;
  const std::optional<unsigned> gpu = devices::gpu_of(device);
  size_t most_bytes = 0;
  if (!gpu || !heap::serves(device) || cuda.cuDeviceTotalMem_v2(&most_bytes, device) != CUDA_SUCCESS) return;
  if (properties.maxSize != 0) most_bytes = std::min(most_bytes, properties.maxSize);
  const Lock lock(table->mutex);
  table->pools.push_back({pool, device, *gpu, round_up(most_bytes, kPageBytes)});
}

void close(CUmemoryPool pool) {
  const Lock lock(table->mutex);
  if (Pool* own = find(pool)) {
    own->closed = true;
    own->release_threshold = 0;
  }
}

void release_closed() {
  Held lock(table->mutex);
  shrink_all([](const Pool&) { return kKeepAll; }, lock);
}

void get_attribute(CUmemoryPool pool, int attribute, void* value) {
  const Lock lock(table->mutex);
  const Pool* own = find(pool);
  if (own == nullptr) return;
  auto* bytes = static_cast<cuuint64_t*>(value);
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) *bytes = own->arena.ready_bytes();
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) *bytes = own->reserved_high;
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT) *bytes = own->used;
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) *bytes = own->used_high;
}

void set_attribute(CUmemoryPool pool, int attribute, const void* value) {
  const Lock lock(table->mutex);
  Pool* own = find(pool);
  if (own == nullptr) return;
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) own->reserved_high = own->arena.ready_bytes();
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) own->used_high = own->used;
  if (attribute == CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES) {
    own->may_add_waits = *static_cast<const int*>(value) != 0;
  }
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
    own->release_threshold = *static_cast<const cuuint64_t*>(value);
    may_shrink = true;
  }
}

CUresult set_access(CUmemoryPool pool, const CUmemAccessDesc* changes, size_t count) {
  const Lock lock(table->mutex);
  Pool* own = find(pool);
  if (own == nullptr) return CUDA_SUCCESS;
  const DeviceSet writers = own->writers;
  const DeviceSet readers = own->readers;
  for (const auto& [location, flags] : std::span(changes, count)) {
    if (location.type != CU_MEM_LOCATION_TYPE_DEVICE || location.id == own->device) continue;
    const DeviceSet peer = only(location.id);
    own->writers = flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? own->writers | peer : own->writers & ~peer;
    own->readers = flags == CU_MEM_ACCESS_FLAGS_PROT_READ ? own->readers | peer : own->readers & ~peer;
  }
  for (const auto& [base, page] : own->arena.pages) {
    if (page.ready) TRANCHE_TRY(update_access(page, *own, writers, readers));
  }
  return CUDA_SUCCESS;
}

void trim_to(CUmemoryPool pool, size_t keep_bytes) {
  Held lock(table->mutex);
  shrink_all([&](const Pool& own) { return own.handle == pool ? keep_bytes : kKeepAll; }, lock);
}

std::optional<CUresult> allocate(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, const Stream& stream,
                                 InStreamOrder in_order) {
  Held lock(table->mutex);
  Pool* own = find(pool);
  if (own == nullptr) return std::nullopt;
  Request request{pool, bytes, stream};
  if (!request.reuse(*own, stream.serial) && !request.grow(*own, lock)) {
    lock.unlock();
    if (request.error != CUDA_ERROR_OUT_OF_MEMORY) return request.error;
    const CUresult result = in_order([&] { return request.wait_for_frees() ? CUDA_SUCCESS : request.error; });
    if (result != CUDA_SUCCESS) return request.met_cap ? budget::refuse() : result;
  }
  *address = request.address;
  return CUDA_SUCCESS;
}

// The program answers for the device having finished with the block.
std::optional<CUresult> free(CUdeviceptr address) {
  Held lock(table->mutex);
  Pool* pool = pool_at(address);
  if (pool == nullptr) return std::nullopt;
  if (!is_allocated(pool, address)) return CUDA_ERROR_INVALID_VALUE;
  take_back(*pool, address);
  const bool closed = pool->closed;
  lock.unlock();
  if (closed) release_closed();
  return CUDA_SUCCESS;
}

std::optional<CUresult> free_async(CUdeviceptr address, const Stream& stream) {
  Held lock(table->mutex);
  if (pool_at(address) == nullptr) return std::nullopt;
  Frees::Mark* mark = table->frees.take_mark(stream.context);
  lock.unlock();
  const CUresult result = record(*mark, stream.handle);  // which waits if the stream's queue is full
  lock.lock();
  Pool* pool = pool_at(address);
  if (result != CUDA_SUCCESS || !is_allocated(pool, address)) {
    table->frees.put_back(mark);
    return result != CUDA_SUCCESS ? result : CUDA_ERROR_INVALID_VALUE;
  }
  table->frees.add(address, take_back(*pool, address), mark, stream.serial);
  return CUDA_SUCCESS;
}

void trim(unsigned gpu) {
  Held lock(table->mutex);
  shrink_all([&](const Pool& pool) { return pool.gpu == gpu ? 0 : kKeepAll; }, lock);
}

void after_synchronise() {
  if (!may_shrink.load(std::memory_order_relaxed)) return;
  Held lock(table->mutex);
  may_shrink = false;
  shrink_all([](const Pool& pool) { return pool.release_threshold; }, lock);
}

void forget_all_in(CUcontext context) {
  Held lock(table->mutex);
  const std::vector<CUevent> events = table->frees.events_in(context);
  lock.unlock();
  {
    const RelaxedCapture relaxed;
    std::ranges::for_each(events, cuda.cuEventSynchronize);
    const Lock again(table->mutex);
    table->frees.forget_all_in(context);
  }
  after_synchronise();
}

bool contains(CUdeviceptr address) {
  const Lock lock(table->mutex);
  return pool_at(address) != nullptr;
}

std::optional<Block> block_at(CUdeviceptr address) {
  const Lock lock(table->mutex);
  const Pool* pool = pool_at(address);
  if (pool == nullptr) return std::nullopt;
  const auto found = find_range(pool->arena.blocks, address);
  if (found == pool->arena.blocks.end() || found->second.id == 0) return std::nullopt;
  return Block{found->first, found->second.bytes, found->second.id, pool->handle};
}

void keep_resident(CUdeviceptr address, size_t bytes) {
  const Lock lock(table->mutex);
  if (Pool* pool = pool_at(address)) {
    for_each_overlap(pool->arena.pages, address, bytes, [](Arena::Page& page) { page.movable = false; });
  }
}

void list_movable(std::vector<Piece>& pieces) {
  const Lock lock(table->mutex);
  for (Pool& pool : table->pools) {
    const CUmemAllocationProp properties = Mapping::properties(pool.device);
    for (auto& [base, page] : pool.arena.pages) {
      if (!page.movable || !pool.arena.holds_a_block(page)) continue;
      pieces.push_back({pool.gpu, page.bytes, properties, &page.handle, 1, {{base, page.bytes}}});
    }
  }
}

}  // namespace tranche::guest::mapped_pools
