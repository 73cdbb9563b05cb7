// A partition that has a place, with all that the daemon keeps about it. It belongs to the reconciler's thread.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/driver_limits.h"
#include "control/engine.h"
#include "control/suspension.h"
#include "control/vigil.h"
#include "host/auditor.h"
#include "host/census.h"
#include "host/keepers.h"
#include "host/partition_directory.h"
#include "host/watchdog.h"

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

}  // namespace tranche::control
