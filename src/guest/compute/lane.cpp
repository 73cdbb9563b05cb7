#include "guest/compute/lane.h"

#include "guest/link/captures.h"
#include "guest/link/driver.h"
#include "guest/memory/budget.h"
#include "guest/memory/meter.h"

namespace tranche::guest {
namespace {

constexpr std::uint64_t kTwinBytes = 2 * kMiB;  // at most: several streams share a page

// cuStreamCopyAttributes refuses to cross into a green context. An attribute that this card lacks is skipped.
void copy_stream_attributes(CUstream from, CUstream to) {
  for (const int attribute : {CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, CU_LAUNCH_ATTRIBUTE_PRIORITY,
                              CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN}) {
    CUlaunchAttributeValue value{};
    if (cuda.cuStreamGetAttribute(from, attribute, &value) == CUDA_SUCCESS)
      cuda.cuStreamSetAttribute(to, attribute, &value);
  }
}

}  // namespace

// `earlier` is this lane's home or one of its twins.
CUresult Lane::order(CUstream earlier, CUstream later) {
  TRANCHE_TRY(cuda.cuEventRecord(event_, earlier));
  return cuda.cuStreamWaitEvent(later, event_, 0);
}

CUresult Lane::join_own_twins() {
  for (const auto& twin : twins_) {
    const std::uint64_t launches = twin->launches.load();
    if (launches == twin->seen_by_home) continue;
    TRANCHE_TRY(order(twin->stream, home));
    twin->seen_by_home = launches;
  }
  return CUDA_SUCCESS;
}

CUresult Lane::join_all() {
  TRANCHE_TRY(join_own_twins());
  const std::uint64_t others = calls_on_others();
  if (others == others_joined_at_) return CUDA_SUCCESS;

  if (kind == Kind::kBlocking) {
    for (const auto& twin : domain.legacy->twins_) TRANCHE_TRY(domain.legacy->order(twin->stream, home));
  } else {
    for (const auto& lane : domain.lanes) {
      if (lane->kind != Kind::kBlocking) continue;
      for (const auto& twin : lane->twins_) {
        const std::uint64_t launches = twin->launches.load();
        if (launches == twin->seen_by_legacy) continue;
        TRANCHE_TRY(lane->order(twin->stream, home));
        twin->seen_by_legacy = launches;
      }
    }
  }
  others_joined_at_ = others;
  return CUDA_SUCCESS;
}

CUresult Lane::join() {
  const Lock lock(domain.mutex);
  const std::uint64_t launches = domain.twin_launches.load();
  TRANCHE_TRY(join_all());
  joined_at_ = launches;
  return CUDA_SUCCESS;
}

void Lane::count_call() {
  if (kind != Kind::kNonBlocking) ++(kind == Kind::kLegacy ? domain.legacy_calls : domain.blocking_calls);
}

void Lane::called_at_home() {
  ++home_calls_;
  count_call();
}

void Lane::launched_on(Twin& twin) {
  ++twin.launches;
  count_call();
  ++domain.twin_launches;
  if (current_.load() != &twin) ++home_calls_;  // another thread moved the lane meanwhile
}

CUresult Lane::twin_on(const fences::Fence& fence, Twin*& twin) {
  for (const auto& known : twins_) {
    twin = known.get();
    if (known->fence == &fence) return CUDA_SUCCESS;
  }
  twin = nullptr;
  if (budget::far_over_limit(domain.context.gpu, kTwinBytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  const RelaxedCapture relaxed;
  const ContextScope scope(domain.context.handle);
  TRANCHE_TRY(scope.result());
  if (event_ == nullptr) TRANCHE_TRY(cuda.cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING));
  int priority = 0;
  CUstream stream = nullptr;
  TRANCHE_TRY(cuda.cuStreamGetPriority(home, &priority));
  TRANCHE_TRY(cuda.cuGreenCtxStreamCreate(&stream, fence.green, CU_STREAM_NON_BLOCKING, priority));
  meter::measure_growth(domain.context.gpu);
  copy_stream_attributes(home, stream);
  twin = twins_.emplace_back(new Twin{&fence, stream}).get();
  return CUDA_SUCCESS;
}

CUresult Lane::bridge(wire::FenceMask mask, Twin*& twin) {
  const Lock lock(domain.mutex);
  twin = nullptr;
  // Only a call at home can start a capture, so a lane that is still bridged is not being captured.
  if (captures::would_record(home)) return join_all();
  fences::Choice choice;
  if (domain.context.kind != contexts::Kind::kSeparate) {
    TRANCHE_TRY(fences::choose(domain.context, mask, choice));
  } else if (mask != wire::kWholeCard) {
    fences::ask_for_turns(fences::kForGood);
  }
  Twin* next = nullptr;
  const CUresult made = choice.fence != nullptr ? twin_on(*choice.fence, next) : CUDA_SUCCESS;
  if (made == CUDA_ERROR_OUT_OF_MEMORY) {  // the program's own launch needs no memory, and must not fail
    fences::ask_for_turns(fences::kTurnsAfterALaunchNs);
    choice = {};
  } else {
    TRANCHE_TRY(made);
  }
  if (!fences::is_within(choice.mask(), mask)) fences::count_unfenced_launch();
  if (next == nullptr) return join_all();

  if (choice.lasting) next->serves = mask;
  current_ = nullptr;
  const std::uint64_t at = stamp();
  TRANCHE_TRY(join_all());
  TRANCHE_TRY(order(home, next->stream));
  bridged_at_ = at;
  current_ = twin = next;
  return CUDA_SUCCESS;
}

std::vector<CUstream> Lane::unjoined_twins() {
  const Lock lock(domain.mutex);
  std::vector<CUstream> streams;
  for (const auto& twin : twins_) {
    if (twin->launches.load() != twin->seen_by_home) streams.push_back(twin->stream);
  }
  return streams;
}

std::optional<bool> Lane::has_work_in_flight() {
  const std::unique_lock lock(domain.mutex, std::try_to_lock);
  if (!lock) return true;
  for (const auto& twin : twins_) {
    const bool unjoined = twin->launches.load() != twin->seen_by_home;
    if (unjoined && cuda.cuStreamQuery(twin->stream) == CUDA_ERROR_NOT_READY) return true;
  }
  // Another thread's default stream cannot be named, but the legacy stream answers for it.
  const std::optional<CUresult> answer = captures::unless_open([&] {
    const ContextScope scope(domain.context.handle);
    TRANCHE_TRY(scope.result());
    return cuda.cuStreamQuery(thread != 0 ? domain.legacy->home : home);
  });
  if (answer) return *answer == CUDA_ERROR_NOT_READY;
  return pacer.has_unfinished_batch() ? std::optional(true) : std::nullopt;
}

void Lane::copy_attributes() {
  const Lock lock(domain.mutex);
  for (const auto& twin : twins_) copy_stream_attributes(home, twin->stream);
}

// The driver lets a destroyed stream finish its work.
void Lane::dismantle() {
  pacer.clear();
  current_ = nullptr;
  for (const auto& twin : twins_) cuda.cuStreamDestroy_v2(twin->stream);
  twins_.clear();
  if (event_ != nullptr) cuda.cuEventDestroy_v2(event_);
  event_ = nullptr;
}

}  // namespace tranche::guest
