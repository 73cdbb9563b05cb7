// What can be asked of the daemon. Every method is for any thread, and may block it.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "control/divider.h"
#include "control/reconciler.h"
#include "model/advice.h"
#include "model/host.h"
#include "model/launch_spec.h"
#include "policy/admission.h"

namespace tranche::control {

class Control {
 public:
  // A caller's conditions. They run in one step with the decision that they guard, so nothing changes in between. They
  // refuse by throwing, and must neither block nor call Control.
  using Guard = std::function<void(const model::Partition&)>;
  using TenantGuard = std::function<void(const model::Tenant&)>;
  using Find = std::function<const model::Partition*(const std::string& name)>;
  // This one also gives each partition its account. `existing` are at least the partitions that serve.
  using Vet = std::function<void(model::Manifests&, const std::vector<model::Tenant>&, const Find&,
                                 const std::vector<model::Partition>& existing)>;

  Control(Machine& machine, model::Config config);

  // Takes over whatever an earlier daemon left running, before any other call. It starts threads that last as long as
  // the process, so from here on this must not be destroyed, even if it fails.
  void take_over();

  std::vector<model::Partition> partitions();
  model::Partition partition(const std::string& name);
  std::vector<model::Tenant> tenants();
  const model::Config& config() const { return config_; }
  std::vector<model::Event> events(const std::optional<std::string>& partition, std::int64_t after_id);

  // Those that have `serving`, waiting ones too. Of their status only the state, reason, lifetime and engine are up to
  // date, which makes this cheap. An engine that is about to be stopped is not `ready`.
  std::vector<model::Partition> serving_partitions();
  // All that the gateway holds now. This does not block. Until the first call, and for at most 3 s, the engines that
  // were taken over count as held.
  void hear_gateway(model::GatewayState state);
  // `tell` is called when serving_partitions() has changed in a way that should not wait. It must not block.
  void on_change_of_routes(std::function<void()> tell);

  // Without their activity, which takes time to measure.
  std::vector<model::GpuReport> gpus();

  struct Sample {
    std::vector<model::Partition> placed;
    std::vector<model::Partition> ended;  // since the last one, as they were then
  };
  // With their peaks of memory. There must be one caller, since each call begins new peaks.
  Sample sample_partitions();

  // The partition lasts while its owner's seat is held; `creator` is the process that is to take it.
  model::Partition create(model::Partition partition, pid_t creator);
  // The same, but one that could start later is Pending until it does, or until `creator` ends.
  model::Partition create_or_wait(model::Partition partition, pid_t creator);

  // All or nothing. `record` goes into the audit log with the change.
  model::Applied apply(model::Manifests manifests, bool dry_run, model::AuditRecord record, const Vet& vet = {});
  void remove_tenant(const std::string& name, model::AuditRecord record, const TenantGuard& guard = {});

  model::LaunchSpec launch_spec(const std::string& name, const Guard& guard = {});
  // Puts a process that is about to become one of its commands under the driver's memory limit, where there is one.
  void enter(const std::string& name, pid_t pid, const Guard& guard = {});
  model::LogPage log(const std::string& name, const model::LogQuery& query, const Guard& guard = {});
  void signal(const std::string& name, const model::SignalRequest& request, const Guard& guard = {});

  // Returns when the change is committed and granted, and asks NVML only about memory. A failure changes
  // nothing.
  model::Partition resize(const std::string& name, const model::PartitionPatch& patch, const Guard& guard = {});

  // These return when the memory has moved. A suspend that fails lets the partition go on; a resume keeps trying.
  model::Partition suspend(const std::string& name, const Guard& guard = {});
  model::Partition resume(const std::string& name, const Guard& guard = {});

  // Returns when it and its processes are gone. Only its owner need give the `uid`.
  void remove(const std::string& name, const std::optional<std::string>& uid, const Guard& guard = {});

  // What the partition would get, and why. `tenants` are to share a card, each with such a partition.
  model::TierAdvice advise(const model::Partition& partition, unsigned tenants);

  // All or nothing. Released, the layouts' instances go as they become idle.
  model::MigOutcomes declare_layouts(const std::vector<model::MigLayout>& layouts, bool dry_run);
  void release_layouts();

  store::Store& store() { return store_; }
  DriverLimits& driver_limits() { return reconciler_.driver_limits(); }

  // Why MPS does not work, or nothing. This starts it, unless every card would get an MPS daemon of its own.
  std::optional<std::string> try_mps();
  std::string try_pools(const model::Gpu& gpu);  // likewise, for a card that has some
  bool has_mps_v3() { return mps_.has_v3(); }

  // Ends every partition and MPS. Declared partitions start again with the next daemon. The daemon must exit next.
  void shut_down();

 private:
  // An instance is made and then probed, and MPS is started, so this leaves room for one surprise.
  static constexpr unsigned kMostPreparations = 6;
  static constexpr const char* kKeepsChanging = "cannot start, since its GPU keeps changing; see `tranche get events`";

  // On the reconciler's thread.
  const model::Partition& record(const std::string& name, const Guard& guard);  // of one that runs or waits
  LivePartition& find(const std::string& name, const Guard& guard = {});
  model::Partition report(const std::string& name);
  policy::Books books(const std::vector<host::CardCensus>& survey, const std::string& mps_obstacle);
  void require_running() const;
  void require_new(const model::Partition& partition);
  model::PartitionStatus admit(const model::Partition& partition, const std::vector<host::CardCensus>& survey,
                               const std::string& mps_obstacle);
  model::Partition admit_resize(const model::Partition& partition, const model::PartitionPatch& patch,
                                const std::vector<host::CardCensus>& survey);

  void stamp(model::Partition& partition) const;
  void watch_queue();
  void await(const std::shared_future<void>& removed, const std::string& name) const;
  void open_to_users(const std::vector<model::Tenant>& tenants);
  MpsService* mps_for(const model::Partition& partition);
  bool is_ready(const model::Partition& partition);
  void require_confinement(const model::Manifests& manifests);

  // With `admitting_` held.
  std::string prepare(const model::Partition& partition);
  void refresh(Survey& survey);
  std::vector<policy::Card> cards(const Survey& survey);
  void tidy_instances(Survey& survey);
  void serve_queue(Survey survey = {});
  void undeclare(const std::string& name, const std::optional<std::string>& uid, const Guard& guard);

  Machine& machine_;
  const model::Config config_;
  store::Store store_;
  MpsServices mps_;
  Divider divider_;
  host::Leases leases_;
  Reconciler reconciler_;

  // Held from deciding on a change until it is committed and made, so that nobody else takes the same room. It is never
  // taken on the reconciler's thread.
  std::mutex admitting_;
  struct Setback {
    std::string reason;
    bool of_mps = false;  // so that another tier may do
    Clock::time_point until;
    Duration pause{};
  };
  std::map<std::string, Setback> setbacks_;  // by name, of waiting partitions whose place could not be made ready
  bool tidying_due_ = false;
  std::atomic<bool> watching_queue_ = false;
  Worker queue_worker_{"queue"};
  Sentry sentry_;
};

}  // namespace tranche::control
