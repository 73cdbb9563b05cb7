// Keeps the partitions that exist, their processes and their grants in agreement.
//
// One thread owns the state, and every method here runs on it. It never waits for the driver, MPS, the database or a
// process: that is left to other threads, which post their results back. The daemon ends by exiting, so nothing here
// is ever destroyed.
#pragma once

#include <future>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/worker.h"
#include "container/cdi_directory.h"
#include "control/lender.h"
#include "control/machine.h"
#include "control/mps_service.h"
#include "control/roster.h"
#include "control/sentry.h"
#include "host/stopper.h"
#include "model/config.h"
#include "policy/apply.h"
#include "policy/queue.h"
#include "store/store.h"

namespace tranche::control {

class Reconciler {
 public:
  // `watch_queue` asks for the queue to be served soon, and must not block.
  Reconciler(Machine& machine, MpsServices& mps, store::Store& store, const host::Leases& leases,
             const model::Config& config, std::function<void()> watch_queue);

  void start_arbiter() { arbiter_.start(); }

  // The way in from other threads: runs `task` on the reconciler's, and waits for its result.
  template <typename Task>
  auto call(Task task) {
    return worker_.ask(std::move(task)).get();
  }

  Roster& roster() { return roster_; }
  DriverLimits& driver_limits() { return driver_limits_; }  // for any thread
  Sentry::Reports reports();                                // for any thread
  void heed_gateway();                                      // likewise, after it has spoken

  // `tell` is called when an engine can take requests or no longer can, and must not block.
  void on_change_of_routes(std::function<void()> tell) { tell_gateway_ = std::move(tell); }

  // As admission sees them. The partitions should have been tended.
  std::vector<policy::Card> cards(const std::vector<host::CardCensus>& survey);

  // Takes over a partition of an earlier daemon's, or if nothing is left of it, queues or forgets it.
  void adopt(model::Partition partition);

  // Stops whatever runs in a directory that could not be adopted, and then removes it. The work is another thread's.
  std::future<void> evict(const std::string& uid);

  // Brings an admitted partition into being. It exists for certain once both futures are ready.
  struct Creation {
    std::future<void> committed;
    std::future<void> fenced;
  };
  Creation create(const model::Partition& partition, std::optional<ProcessId> creator);

  // Keeps the room that resizes were admitted into from any wake, until the result is dropped.
  Lender::Earmark earmark(std::vector<model::Partition> resized) { return lender_.earmark(std::move(resized)); }

  // These make a change that has been committed. Their futures are ready once the grants are written.
  std::future<void> enact(const policy::ApplyPlan& plan);
  std::future<void> forget_tenant(const std::string& name);

  // Puts a partition that has a record into the queue, or takes it out for good.
  void enqueue(model::Partition partition);
  void withdraw(const std::string& name, const std::string& reason, const std::string& message);

  // Drops those whose `run` has gone, and says whether any are left to be served.
  bool prune_queue();

  // Takes the whole queue back from the policy, and starts those that it has admitted.
  std::future<void> start_admitted(policy::ServedQueue served);

  // For good: a declared partition that is removed from now on keeps its record, and is not queued again.
  void close() { closed_ = true; }
  bool closed() const { return closed_; }

  // Brings its figures and state up to date.
  void tend(LivePartition& live);
  void tend_all();  // but the vacant, which have no process and nothing under way

  // Stops its processes, and then removes it. A warning is also shown to whoever runs it.
  void stop(LivePartition& live, model::Severity severity, const std::string& reason, const std::string& message,
            Duration longest_grace = Duration::max());

  Suspension::Outcome suspend(LivePartition& live);
  Suspension::Outcome resume(LivePartition& live);

  host::Stopper stopper(const LivePartition& live) const;
  model::LaunchSpec launch_spec(const LivePartition& live) const;

  // For any thread, which it may block. Says whether `step` has given the partition its limit, or else records why not.
  bool try_driver_limit(const model::Partition& partition, const std::function<void()>& step);

  // Once all have been adopted: removes the CDI devices of those that have gone.
  void sweep_devices();

 private:
  MpsService& mps_of(const LivePartition& live) const;
  void sync_device(const LivePartition& live);
  void sync_driver_limit(LivePartition& live);
  void start(const model::Partition& partition, std::optional<ProcessId> creator);
  void resize(LivePartition& live, const model::Partition& wanted);
  LivePartition& enrol(model::Partition partition);
  void remove(const std::string& uid, Clock::time_point at_the_latest);
  void tend_soon(const std::string& uid);
  void round();
  void watch(const std::vector<host::CardCensus>& survey);
  static void stop_processes(host::Stopper stopper, std::vector<ProcessId> processes, Duration grace);
  static void keep_copy(const LivePartition& live);
  void forget(const std::string& uid);

  void tend_engine(LivePartition& live);
  void engage(LivePartition& live);
  void retire(LivePartition& live, const model::Partition& retired);
  void follow_successor(LivePartition& live);
  void tell_of_boost(LivePartition& live);

  Suspension::Host host_of_suspension(LivePartition& live);
  void adopt_suspension(LivePartition& live);
  void tend_suspension(LivePartition& live);
  void follow_up(LivePartition& live);  // on a change to its suspension
  Vigil::Signs signs_of(const LivePartition& live, Clock::time_point now) const;
  void balance_soon();
  void balance();
  void tell_of_zeroing(LivePartition& live);

  void judge_card(unsigned gpu, const std::string& failure);
  void evacuate(LivePartition& live);
  void watch_device(LivePartition& live, const std::vector<host::CardCensus>& survey);
  void end_faulted(const std::vector<pid_t>& clients);
  void revive_mps(MpsService& mps);
  std::string obstacle_to_start(const LivePartition& live);
  std::string obstacle_to_confinement(const LivePartition& live);

  void record(const LivePartition& live, model::Severity severity, const std::string& reason,
              const std::string& message);

  Machine& machine_;
  MpsServices& mps_;
  store::Store& store_;
  const host::Leases& leases_;
  Duration stop_grace_;
  Duration suspend_drain_;
  bool zero_memory_;
  std::function<void()> watch_queue_;
  std::function<void()> tell_gateway_ = [] {};
  host::Arbiter arbiter_;
  std::set<std::uint16_t> ports_;
  Roster roster_;
  Lender lender_;
  container::CdiDirectory devices_;
  DriverLimits driver_limits_;
  bool closed_ = false;
  bool round_due_ = false;
  bool settlement_due_ = false;
  bool balance_due_ = false;
  bool surveying_ = false;
  unsigned rounds_ = 0;

  struct MpsWatch {
    bool reviving = false;
    std::string obstacle;  // as last reported
  };
  std::map<const MpsService*, MpsWatch> mps_watches_;
  std::set<ProcessId> faulted_clients_;  // that are being ended

  std::mutex newcomers_mutex_;
  std::set<std::string> newcomers_;  // the uids of partitions with news from a process, which are about to be tended

  Worker nvml_worker_{"nvml"};
  Worker mps_worker_{"mps"};
  Worker worker_{"reconciler"};
};

bool same_compute(const model::PartitionSpec& a, const model::PartitionSpec& b);

// Sixteen hexadecimal digits.
std::string new_uid();

}  // namespace tranche::control
