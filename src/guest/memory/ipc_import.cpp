#include "guest/memory/ipc_import.h"

#include <unistd.h>

#include <utility>

#include "guest/link/driver.h"
#include "guest/memory/account.h"
#include "guest/memory/meter.h"

namespace tranche::guest::ipc {

void Import::inherit() {
  orphaned = true;
  if (waits || inherited) return;
  keeps = keeps || (home && share->try_keep());
  if (home && !keeps) return;
  inherited = true;
  // NVML gives a block to an importer only once the descriptor that it came by is closed, and a share's stays open.
  charged_as = share ? account::Kind::kInherited : account::Kind::kDriver;
  account::Change(gpu).commit(charged_as, bytes);
  meter::invalidate(gpu);
}

bool Import::take_over() {
  if (!home || (keeps && !waits)) return keeps;
  keeps = share->try_keep();
  if (!keeps) return false;
  if (share->is_on_card()) {
    share->resize_copy(0);  // which the last keeper may have been about to drop
    if (take_back() != CUDA_SUCCESS) return false;
    inherit();
  } else {
    account::Change change(gpu);
    if (std::exchange(inherited, true)) change.credit(charged_as, bytes);
    change.commit(account::Kind::kMoved, bytes);
    charged_as = account::Kind::kAllocated;
    waits = false;
  }
  return true;
}

Piece Import::as_piece() {
  return {gpu, bytes, properties(*home), &handle, 1, {{base, bytes}}, &*share, block.context, handle == 0, &charged_as};
}

void Import::let_go() {
  if (!home || keeps || waits || share->is_pinned()) return;
  const ContextScope scope(block.context);
  detach();
  share->let_go();
  waits = true;
}

CUresult Import::take_back() {
  if (!waits) return CUDA_SUCCESS;
  if (!share->try_hold()) return CUDA_ERROR_NOT_READY;
  CUresult result = share->is_on_card() ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_ERROR_NOT_READY;
  if (const int memory = share->peek(); memory >= 0) {
    const ContextScope scope(block.context);
    result = reattach(memory);
    close(memory);
  }
  waits = result != CUDA_SUCCESS;
  if (waits) share->let_go();
  return result;
}

void Import::discard() const {
  share && share->leave() ? destroy() : abandon();
  meter::invalidate(gpu);
  if (!inherited) return;
  account::Change(gpu).credit(charged_as, bytes);
  meter::measure(gpu);
}

}  // namespace tranche::guest::ipc
