// The partitions that exist, and what follows from them by arithmetic alone. It belongs to the reconciler's thread.
#pragma once

#include <future>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "control/driver_limits.h"
#include "control/engine.h"
#include "control/suspension.h"
#include "control/vigil.h"
#include "host/arbiter.h"
#include "host/auditor.h"
#include "host/census.h"
#include "host/keepers.h"
#include "host/partition_directory.h"
#include "host/watchdog.h"
#include "model/config.h"
#include "policy/card.h"

namespace tranche::control {

struct LivePartition {
  LivePartition(model::Partition admitted, const std::string& path);

  // Whether it may borrow or sleep.
  bool is_elastic() const;
  // Whether it would give its request up, if it were idle.
  bool may_sleep() const;
  // The ledger does not say which card a context is on.
  unsigned contexts_on_each_gpu() const;
  // As far as its ledger is to be believed. Whatever bears on its neighbours goes by this.
  host::Charges charges(unsigned gpu) const;
  void audit(const std::vector<host::CardCensus>& survey, const std::vector<host::Presence>& presences);

  model::Partition partition;
  std::shared_ptr<host::PartitionDirectory> directory;
  host::Keepers keepers;
  host::Attendance attendance;  // the latest
  host::Watchdog watchdog;
  std::vector<host::Auditor> auditors;  // for each GPU
  std::optional<Engine> engine;
  Suspension suspension{directory->swap()};
  Vigil vigil;
  DriverLimits::Wanted driver_limit;  // as last asked for

  // The lender's.
  std::optional<host::OpenAsk> ask;
  std::vector<std::uint64_t> promised_bytes;  // on each GPU while it is awake; may be more than its request
  std::vector<std::uint64_t> left_bytes;      // on each GPU by its last suspend
  std::uint64_t backing_bytes = 0;            // of the host's memory, kept so that its loans can be called in
  bool cards_can_swap = true;
  bool overdraft_reported = false;

  std::optional<ProcessId> creator;  // stands in for the owner until that has taken its seat
  Clock::time_point born = Clock::now();
  bool mps_miss_reported = false;
  bool device_was_missed = false;  // by the last survey
  std::uint64_t told_zeroed_bytes = 0;
  unsigned told_boost_sms = 0;  // in its latest event about that
  Clock::time_point boost_quiet_until;
  bool released = false;  // its owner has no more to ask
  std::promise<void> removal;
  std::shared_future<void> removed = removal.get_future().share();
};

// A survey, sorted by whose each process is.
struct Attribution {
  std::map<const LivePartition*, std::vector<host::Presence>> presences;
  std::vector<policy::Card> cards;  // by index, without their residents

  const std::vector<host::Presence>& presences_of(const LivePartition& live) const;
};

class Roster {
 public:
  // `gpus` are all of the host's, by index.
  Roster(const std::vector<model::Gpu>& gpus, const model::Config& config, const host::Arbiter& arbiter)
      : gpus_(gpus),
        tenants_(config.tenants),
        reserves_(reserves_on(config, gpus)),
        pools_(pools_on(config.mps, gpus)),
        mps_multi_user_(config.mps_multi_user),
        failures_(gpus.size()),
        arbiter_(arbiter) {}

  std::list<LivePartition>& all() { return partitions_; }  // oldest first
  LivePartition* with_uid(const std::string& uid);
  LivePartition* named(const std::string& name);

  // The partitions that wait for room, oldest first.
  std::vector<model::Partition>& queue() { return queue_; }
  model::Partition* waiting(const std::string& name);
  const model::Partition* record(const std::string& name);  // whether it runs or waits
  std::vector<const model::Partition*> every_record() const;

  // With what they use. One from the configuration stays as it is there.
  std::vector<model::Tenant> tenants() const;
  void declare(const model::Tenant& tenant);
  void forget_tenant(const std::string& name);

  // Gives an adopted placement its pool again.
  void restore_pool(const std::string& name, model::Placement& placement) const;

  // Why a card is withdrawn, or nothing.
  const std::string& failure(unsigned gpu) const { return failures_.at(gpu); }
  void set_failure(unsigned gpu, const std::string& failure) { failures_.at(gpu) = failure; }

  // With the latest figures in its status.
  model::Partition report(const LivePartition& live) const;
  std::vector<model::Partition> reports() const;  // of all, those that wait last
  // With their peaks of memory, which begin anew. Those that have ended are given once.
  std::vector<model::Partition> sample_placed();
  std::vector<model::Partition> take_ended() { return std::exchange(ended_, {}); }
  void note_end(const LivePartition& live);  // while it still has its ledger
  // As they are stored, with their engines' status: the placed ones that `wanted` picks, and then all that wait.
  std::vector<model::Partition> records(const std::function<bool(const model::Partition&)>& wanted) const;
  std::vector<model::Partition> serving() const;  // with their state, and without the figures
  Attribution attribute(const std::vector<host::CardCensus>& survey) const;
  std::vector<policy::Card> cards(Attribution attribution) const;
  std::vector<host::Claim> claims() const;

 private:
  model::Partition sample(const LivePartition& live) const;

  const std::vector<model::Gpu>& gpus_;
  std::vector<model::Tenant> tenants_;
  const std::vector<std::uint64_t> reserves_;
  const std::vector<model::Pool> pools_;
  const bool mps_multi_user_;
  std::vector<std::string> failures_;  // by GPU
  const host::Arbiter& arbiter_;
  std::list<LivePartition> partitions_;
  std::vector<model::Partition> queue_;
  std::vector<model::Partition> ended_;
};

}  // namespace tranche::control
