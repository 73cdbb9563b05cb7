// Where released guests expect each field. A running program keeps its guest library through an upgrade, so no line
// here may change. A new field takes spare room, and gets a line.
#include <cstddef>

#include "wire/grant.h"
#include "wire/ledger.h"

namespace tranche::wire {

static_assert(offsetof(Grant, magic) == 0);
static_assert(offsetof(Grant, version) == 8);
static_assert(offsetof(Grant, gate) == 12);
static_assert(offsetof(Grant, hold_until_ns) == 16);
static_assert(offsetof(Grant, tier) == 24);
static_assert(offsetof(Grant, gpu_count) == 28);
static_assert(offsetof(Grant, name) == 32);
static_assert(offsetof(Grant, lease_until_ns) == 96);
static_assert(offsetof(Grant, window_ns) == 104);
static_assert(offsetof(Grant, time_limit) == 108);
static_assert(offsetof(Grant, swap_order) == 112);
static_assert(offsetof(Grant, swap_cause) == 116);
static_assert(offsetof(Grant, drain_until_ns) == 120);
static_assert(offsetof(Grant, reports_calls) == 128);
static_assert(offsetof(Grant, zeroing) == 132);
static_assert(offsetof(Grant, pinnable_bytes) == 136);
static_assert(offsetof(Grant, gpus) == 256);
static_assert(offsetof(GpuGrant, uuid) == 0);
static_assert(offsetof(GpuGrant, memory_limit_bytes) == 48);
static_assert(offsetof(GpuGrant, fence) == 56);
static_assert(offsetof(GpuGrant, context_bytes) == 64);
static_assert(offsetof(GpuGrant, sm_group_size) == 72);
static_assert(offsetof(GpuGrant, fence_is_no_limit) == 76);
static_assert(offsetof(GpuGrant, baseline) == 80);
static_assert(offsetof(GpuGrant, memory_tolerated_bytes) == 88);
static_assert(offsetof(GpuGrant, memory_allowance_bytes) == 96);
static_assert(offsetof(GpuGrant, memory_request_bytes) == 104);
static_assert(offsetof(GpuGrant, process_limit_bytes) == 112);
static_assert(offsetof(Ledger, magic) == 0);
static_assert(offsetof(Ledger, version) == 8);
static_assert(offsetof(Ledger, slots_reached) == 12);
static_assert(offsetof(Ledger, charges) == 16);
static_assert(offsetof(Ledger, refusals) == 24);
static_assert(offsetof(Ledger, unfenced_launches) == 32);
static_assert(offsetof(Ledger, time.busy) == 40);
static_assert(offsetof(Ledger, time.charged) == 296);
static_assert(offsetof(Ledger, time.throttled) == 312);
static_assert(offsetof(Ledger, time.repaid_at_ns) == 328);
static_assert(offsetof(Ledger, time.paused_until_ns) == 336);
static_assert(offsetof(Ledger, zeroed_bytes) == 344);
static_assert(offsetof(Ledger, peak_bytes) == 352);
static_assert(offsetof(Ledger, probe.counting) == 480);
static_assert(offsetof(Ledger, probe.window_ns) == 484);
static_assert(offsetof(Ledger, probe.launches) == 488);
static_assert(offsetof(Ledger, slots) == 512);
static_assert(offsetof(Slot, taken) == 0);
static_assert(offsetof(Slot, host_pid) == 4);
static_assert(offsetof(Slot, mps) == 8);
static_assert(offsetof(Slot, contexts) == 12);
static_assert(offsetof(Slot, active_at_ns) == 16);
static_assert(offsetof(Slot, elastic) == 24);
static_assert(offsetof(Slot, swapper) == 28);
static_assert(offsetof(Slot, unmovable_until_ns) == 32);
static_assert(offsetof(Slot, swap_answer) == 40);
static_assert(offsetof(Slot, movable_bytes) == 48);
static_assert(offsetof(Slot, called_at_ns) == 56);
static_assert(offsetof(Slot, held_calls) == 64);
static_assert(offsetof(Slot, reply) == 68);
static_assert(offsetof(Slot, ask) == 72);
static_assert(offsetof(Slot, asked_bytes) == 80);
static_assert(offsetof(Slot, pinned_bytes) == 88);
static_assert(offsetof(Slot, charged_bytes) == 128);
static_assert(offsetof(Slot, unattributed_bytes) == 256);
static_assert(offsetof(Slot, moved_bytes) == 384);

}  // namespace tranche::wire
