#include "guest/compute/streams.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <map>

#include "guest/compute/lane.h"
#include "guest/link/driver.h"

namespace tranche::guest::streams {
namespace {

struct Table {
  std::mutex mutex;  // taken before a domain's
  std::map<CUcontext, std::unique_ptr<Domain>> domains;
  std::map<CUstream, Lane*> by_stream;  // all but the two default streams
  // A thread that races with the end of its context, as at exit, must get the driver's error and not freed memory.
  std::array<std::unique_ptr<Domain>, 16> lately_ended;
  size_t ended = 0;
};
constinit Lazy<Table> table;

// Each thread remembers its lanes until any lane is forgotten, so that a launch takes no lock.
constinit std::atomic<std::uint64_t> table_version{1};
struct Remembered {
  CUstream stream;
  CUcontext context;  // of a default stream
  std::uint64_t version;
  Lane* lane;
};
constinit thread_local std::array<Remembered, 8> remembered{};

std::uintptr_t value_of(CUstream stream) { return reinterpret_cast<std::uintptr_t>(stream); }
bool is_default(CUstream stream) { return value_of(stream) <= kPerThreadStream; }

// These three need the table's lock, and the last two the domain's.
Domain* domain_of(CUstream stream) {
  contexts::Context context{};
  if (contexts::of_stream(stream, context) != CUDA_SUCCESS) return nullptr;
  std::unique_ptr<Domain>& domain = table->domains[context.handle];
  if (!domain) {
    domain = std::make_unique<Domain>(context);
    CUstream legacy = explicit_stream(nullptr, false);
    domain->legacy = domain->lanes.emplace_back(new Lane(*domain, legacy, Lane::Kind::kLegacy, 0)).get();
  }
  return domain.get();
}

// A new thread takes over a dead one's lane, so that a program that keeps starting threads does not collect twins.
Lane* per_thread_lane(Domain& domain, CUstream stream) {
  const auto self = static_cast<pid_t>(syscall(SYS_gettid));
  for (const auto& lane : domain.lanes) {
    if (lane->thread == self) return lane.get();
  }
  for (const auto& lane : domain.lanes) {
    if (lane->thread == 0 || syscall(SYS_tgkill, getpid(), lane->thread, 0) == 0) continue;
    lane->thread = self;
    lane->called_at_home();
    return lane.get();
  }
  return domain.lanes.emplace_back(new Lane(domain, stream, Lane::Kind::kBlocking, self)).get();
}

Lane* new_lane(Domain& domain, CUstream stream) {
  unsigned flags = 0;
  if (cuda.cuStreamGetFlags(stream, &flags) != CUDA_SUCCESS) return nullptr;
  const Lane::Kind kind = (flags & CU_STREAM_NON_BLOCKING) != 0 ? Lane::Kind::kNonBlocking : Lane::Kind::kBlocking;
  return table->by_stream[stream] = domain.lanes.emplace_back(new Lane(domain, stream, kind, 0)).get();
}

Lane* find_slowly(CUstream stream) {
  const Lock lock(table->mutex);
  if (const auto known = table->by_stream.find(stream); known != table->by_stream.end()) return known->second;
  const RelaxedCapture relaxed;
  Domain* domain = domain_of(stream);
  if (domain == nullptr) return nullptr;
  const Lock domain_lock(domain->mutex);
  if (value_of(stream) == kLegacyStream) return domain->legacy;
  return value_of(stream) == kPerThreadStream ? per_thread_lane(*domain, stream) : new_lane(*domain, stream);
}

// There is no lane for a stream that the driver rejects.
Lane* find(CUstream stream) {
  CUcontext context = nullptr;
  if (is_default(stream)) cuda.cuCtxGetCurrent(&context);
  const std::uint64_t version = table_version.load(std::memory_order_acquire);
  Remembered& entry =
      remembered[(value_of(stream) ^ reinterpret_cast<std::uintptr_t>(context)) * 0x9e3779b97f4a7c15 >> 61U];
  if (entry.lane == nullptr || entry.stream != stream || entry.context != context || entry.version != version) {
    entry = {stream, context, version, find_slowly(stream)};
  }
  return entry.lane;
}

CUresult run_at_home(Lane& lane, DriverCall call) {
  TRANCHE_TRY(lane.enter_home());
  const CUresult result = call();
  lane.called_at_home();
  return result;
}

// Visits the lanes of a context and, for a primary one, of its green contexts.
template <typename Visit>
void for_each_domain(CUcontext context, Visit visit) {
  const Lock lock(table->mutex);
  for (const auto& [handle, domain] : table->domains) {
    if (handle == context || domain->context.root == context) visit(*domain);
  }
}

// Another thread's default stream cannot be named, but the legacy stream waits for its twin.
void join_everything(Domain& domain) {
  const ContextScope scope(domain.context.handle);
  domain.legacy->enter_home();
  const Lock lock(domain.mutex);
  for (const auto& lane : domain.lanes) {
    if (lane->thread == 0) lane->join_own_twins();
  }
}

}  // namespace

CUresult on_twin(CUstream stream, FunctionRef<CUresult(CUstream, bool)> call) {
  Lane* lane = find(stream);
  if (lane == nullptr) return call(stream, false);
  Twin* twin = nullptr;
  TRANCHE_TRY(lane->enter_twin(twin));
  if (twin != nullptr) {
    const CUresult result = call(twin->stream, true);
    lane->launched_on(*twin);
    if (!fences::needs_whole_card(result)) return result;
  }
  const CUresult result = run_at_home(*lane, [&] { return call(stream, false); });
  if (twin != nullptr && result == CUDA_SUCCESS) fences::count_unfenced_launch();
  return result;
}

CUresult at_home(CUstream stream, DriverCall call) {
  Lane* lane = find(stream);
  return lane != nullptr ? run_at_home(*lane, call) : call();
}

// Joining would put a wait into a blocking stream, and so make it follow the legacy stream where it had no need to.
CUresult observe(CUstream stream, FunctionRef<CUresult(CUstream)> call) {
  Lane* lane = find(stream);
  if (lane != nullptr && lane->kind == Lane::Kind::kLegacy) return run_at_home(*lane, [&] { return call(stream); });
  if (lane != nullptr) {
    for (CUstream twin : lane->unjoined_twins()) TRANCHE_TRY(call(twin));
  }
  return call(stream);
}

CUresult in_context(CUcontext context, DriverCall call) {
  if (context == nullptr) cuda.cuCtxGetCurrent(&context);
  for_each_domain(context, join_everything);
  const CUresult result = call();
  for_each_domain(context, [](Domain& domain) {
    const Lock lock(domain.mutex);
    for (const auto& lane : domain.lanes) lane->called_at_home();
  });
  return result;
}

void attributes_changed(CUstream stream) {
  if (Lane* lane = find(stream)) lane->copy_attributes();
}

void forget(CUstream stream) {
  const Lock lock(table->mutex);
  const auto node = table->by_stream.extract(stream);
  if (node.empty()) return;
  ++table_version;
  Lane* lane = node.mapped();
  Domain& domain = lane->domain;
  const Lock domain_lock(domain.mutex);
  // The legacy stream still has to wait for what a destroyed blocking stream was given.
  lane->join_own_twins();
  lane->destroy_twins();
  std::erase_if(domain.lanes, [&](const auto& other) { return other.get() == lane; });
}

void forget_all_in(CUcontext context) {
  const Lock lock(table->mutex);
  auto node = table->domains.extract(context);
  if (node.empty()) return;
  ++table_version;
  Domain* domain = node.mapped().get();
  std::erase_if(table->by_stream, [&](const auto& entry) { return &entry.second->domain == domain; });
  {
    const Lock domain_lock(domain->mutex);
    for (const auto& lane : domain->lanes) lane->destroy_twins();
  }
  table->lately_ended[table->ended++ % table->lately_ended.size()] = std::move(node.mapped());
}

}  // namespace tranche::guest::streams
