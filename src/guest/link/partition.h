// This process's link to its partition: the grant, the ledger, and its own slot in the ledger.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>

#include "wire/grant.h"
#include "wire/ledger.h"
#include "wire/notice.h"

namespace tranche::guest::partition {

enum class Membership {
  kOutside,  // in no partition: every hook goes straight to the driver
  kInside,
  kBroken,  // meant to be in one whose limits cannot be read: every hook fails
};

// Maps the pages on first use, and says once why if it cannot.
Membership open();

// These need open() to have returned kInside.
const wire::Grant& grant();
wire::Ledger& ledger();
bool is_instance(unsigned gpu);  // of MIG
std::optional<unsigned> gpu_with_uuid(const char* uuid);
bool has_process(unsigned pid);  // by a PID that NVML gave
std::uint64_t identity();        // the same in all of the partition's processes, or 0 if it cannot be told
void reap_dead_processes();
bool notify_daemon(wire::NoticeKind kind);  // false if none listens

// Takes a slot in the ledger, once, or says why not.
bool claim_slot();
bool has_slot();
wire::Slot& slot();

// A child forked after claim_slot() shares none of its parent's CUDA state, and the driver refuses it too.
bool forked_from_guest();

}  // namespace tranche::guest::partition
