#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "base/units.h"
#include "model/engine.h"
#include "model/gpu.h"
#include "model/names.h"
#include "model/pod.h"
#include "model/pool.h"
#include "model/rightsizing.h"
#include "model/serving.h"
#include "model/tenant.h"

namespace tranche::model {

inline constexpr unsigned kMostGpus = 16;

// Sizes and shares are for each GPU.
struct PartitionSpec {
  Size memory_request;
  Size memory_limit;
  std::optional<Share> compute_request;
  std::optional<Share> compute_limit;
  Priority priority = Priority::kStandard;
  Trust trust = Trust::kTrusted;
  Isolation isolation = Isolation::kAuto;
  unsigned gpu_count = 1;
  std::optional<std::string> gpu_select;
  std::optional<std::string> visible_gpus;  // the caller's CUDA_VISIBLE_DEVICES
  std::optional<std::string> account;
  std::optional<EngineSpec> engine;
  std::optional<ServingSpec> serving;
  std::optional<Duration> suspend_after;
  std::optional<RightsizeSpec> rightsize;
  std::optional<MigName> mig_profile;
  std::optional<unsigned> mig_start;  // the first memory slice of its instance
  std::optional<std::string> mps_pool;
  std::optional<PodSpec> pod;

  // The request, with the default of the priority class where there is none.
  Share requested_compute() const;
  Share compute_on_all_gpus() const { return {requested_compute().basis_points * gpu_count}; }
  // The limit, unless it is the whole card.
  std::optional<Share> fenced_compute() const;
};

// A change to a running partition. What is absent stays as it is, and an empty setting goes back to its default.
struct PartitionPatch {
  using Setting = std::optional<Share>;
  std::optional<Setting> compute_request;  // zero is no request, whatever the priority class
  std::optional<Setting> compute_limit;    // the whole card is no limit
  std::optional<Size> memory_request;
  std::optional<Size> memory_limit;

  bool has_memory() const { return memory_request || memory_limit; }
  PartitionSpec applied_to(PartitionSpec spec) const;
};

inline constexpr const char* kOnlySizesChange =
    "only the memory and compute of a running partition can change; start a new one for this";

// A domain's remainder by this is its card's index.
inline constexpr unsigned kCardsInDomain = 256;

// A partition's part of one GPU.
struct Placement {
  std::string uuid;
  unsigned index = 0;
  std::uint64_t memory_request_bytes = 0;
  std::uint64_t memory_limit_bytes = 0;
  std::uint64_t memory_used_bytes = 0;
  unsigned requested_sms = 0;
  unsigned sms = 0;  // that its kernels may run on
  Fence fence = 0;
  std::uint64_t memory_tolerated_bytes = 0;    // above a lowered limit, until it has been freed; the daemon's own
  std::uint64_t memory_excess_bytes = 0;       // what it must still free to be within that limit
  std::optional<double> busy_percent;          // the part of the last second in which it had work on this GPU
  std::optional<double> compute_used_percent;  // that time, weighted by the share of the SMs that it could use
  std::optional<Share> time_share;             // of the GPU's time, while partitions take turns
  unsigned boost_sms = 0;                      // that lower priorities have given up for the sake of its TPOT target
  std::uint64_t memory_borrowed_bytes = 0;     // what it holds above its request
  std::uint64_t memory_moved_bytes = 0;        // to the host, by a suspend; the daemon's own
  std::uint64_t memory_peak_bytes = 0;         // held since the sampler last asked; the daemon's own
  unsigned lent_sms = 0;                       // of its request, that active neighbours may use
  unsigned borrowed_sms = 0;                   // beyond its request, that it may use; none while it is idle
  std::optional<Instance> instance;
  Traits traits;                 // of the card, the instance or the pool; the daemon's own
  std::optional<Pool> pool;      // the daemon's own
  std::uint64_t card_bytes = 0;  // that the whole card has usable; the daemon's own

  const std::string& device_uuid() const { return instance ? instance->uuid : uuid; }
  // These are equal for two placements that draw on the same memory, and on the same SMs.
  unsigned memory_domain() const { return index + (instance ? kCardsInDomain * (1 + instance->id) : 0); }
  unsigned compute_domain() const {
    const unsigned part = instance ? 1 + instance->part : pool ? pool->number : 0;
    return memory_domain() + (part << 20U);
  }
  // A share of the card's compute, as one of what it draws on. It may come to more than all of that.
  Share own_share(Share of_card) const {
    return instance ? instance->own_share(of_card) : pool ? pool->own_share(of_card) : of_card;
  }
  std::uint64_t memory_held_bytes() const { return memory_used_bytes + memory_moved_bytes; }
  // While it is awake. A shrink frees nothing until the partition has.
  std::uint64_t least_reserved_bytes() const {
    return memory_excess_bytes > 0 ? memory_limit_bytes + memory_excess_bytes : memory_request_bytes;
  }
};

// How long a partition lasts. One that is not declared lasts as long as its `run`.
struct Lifetime {
  bool declared = false;            // until it is deleted, through shutdowns and restarts of the machine
  std::optional<ProcessId> waiter;  // the `run` that queued it
  std::optional<std::string>
      successor;  // it lasts until the engine of this partition, which has its old name, is ready
};

struct SuspensionStatus {
  SuspensionPhase phase = SuspensionPhase::kSuspended;
  std::uint64_t host_bytes = 0;
  std::uint64_t resident_bytes = 0;  // on its GPUs: contexts, code, and memory that cannot move
  bool wakes_on_demand = false;
  bool stranded = false;  // it is wanted, and no room can be made for it now
};

struct PartitionStatus {
  State state = State::kStarting;
  std::string reason;
  std::string created;
  std::vector<Placement> gpus;
  Isolation isolation = Isolation::kTimeslice;
  std::vector<std::string> warnings;  // from admission, for whoever asked
  unsigned processes = 0;
  std::uint64_t refusals = 0;
  std::uint64_t unfenced_launches = 0;
  bool simulated = false;
  bool active = false;           // it is launching work now
  double throttled_seconds = 0;  // how long its launches have waited for a turn or a limit, in all
  Lifetime lifetime;
  std::optional<EngineStatus> engine;
  std::optional<SuspensionStatus> suspension;  // never stored: the grant has it
  std::uint64_t swaps = 0;                     // suspends under this daemon
  std::uint64_t pinned_bytes = 0;              // of its copy on the host

  bool under_mps() const { return isolation == Isolation::kMps || isolation == Isolation::kMigMps; }
  std::uint64_t memory_used_bytes() const;
  std::uint64_t memory_limit_bytes() const;
  std::uint64_t memory_excess_bytes() const;
  std::uint64_t memory_reserved_bytes() const { return memory_limit_bytes() + memory_excess_bytes(); }
  // The mean over its GPUs, if each is known.
  std::optional<double> compute_used_percent() const;
};

struct Partition {
  std::string name;
  std::string tenant = kDefaultTenant;
  std::string uid;  // tells it from earlier and later partitions of the same name
  PartitionSpec spec;
  PartitionStatus status;
  std::string account;           // the name of the one that its processes run as; empty is the daemon's
  std::uint64_t generation = 1;  // rises with each change to its spec

  std::string resource_version() const;
};

// As parse_share, but "0%" is a share too.
Share parse_share_or_zero(std::string_view spelling);

Duration parse_suspend_after(std::string_view spelling);

// Refuses a spec that contradicts itself.
void validate(const PartitionSpec& spec);

}  // namespace tranche::model
