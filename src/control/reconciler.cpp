#include "control/reconciler.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "base/error.h"
#include "base/log.h"
#include "control/events.h"
#include "host/members.h"
#include "launch/launch_spec.h"

namespace tranche::control {
namespace {

using model::Severity;
using model::State;

constexpr Duration kRound = 200ms;
constexpr unsigned kRoundsForVacant = 10;  // whose files can still be damaged
constexpr Duration kTimeToSit = 30s;       // from creation until the owner holds its seat
constexpr Duration kTimeToLetGo = 1s;      // for the owner to read why its partition ended
constexpr Duration kOffendersGrace = 2s;   // at most, since an offender may go on taking its neighbours' memory
constexpr Duration kStraysGrace = 10s;     // at most, since the daemon answers nobody meanwhile

bool under_mps(const LivePartition& live) { return live.partition.status.under_mps(); }

bool is_vacant(const LivePartition& live) {
  const model::PartitionStatus& status = live.partition.status;
  return status.lifetime.declared && status.state == State::kRunning && !live.engine && live.suspension.awake() &&
         !live.partition.spec.suspend_after && live.attendance.attendees.empty() && !live.directory->has_guests() &&
         status.gpus.front().memory_tolerated_bytes == 0;
}

std::string describe_compute(const model::PartitionSpec& spec) {
  const std::optional<Share> limit = spec.fenced_compute();
  return text("request {}, limit {}", spell(spec.requested_compute()), limit ? spell(*limit) : "none");
}

std::string describe_memory(const model::PartitionSpec& spec) {
  return text("request {}, limit {}", spell(spec.memory_request), spell(spec.memory_limit));
}

std::string describe_change(const model::PartitionSpec& before, const model::PartitionSpec& after) {
  std::vector<std::string> changes;
  for (const auto& [what, describe] :
       {std::pair("memory", &describe_memory), std::pair("compute", &describe_compute)}) {
    if (describe(before) != describe(after))
      changes.push_back(text("{} {}; it was {}", what, describe(after), describe(before)));
  }
  return join(changes, "; ");
}

bool placed_alike(const model::PartitionStatus& a, const model::PartitionStatus& b) {
  return a.isolation == b.isolation &&
         std::ranges::equal(a.gpus, b.gpus, {}, &model::Placement::device_uuid, &model::Placement::device_uuid);
}

void grant_memory(const LivePartition& live) {
  unsigned gpu = 0;
  for (const model::Placement& placement : live.partition.status.gpus) {
    live.directory->memory().set_request(gpu, placement.memory_request_bytes);
    live.directory->set_memory_limit(gpu++, placement.memory_limit_bytes);
  }
}

}  // namespace

bool same_compute(const model::PartitionSpec& a, const model::PartitionSpec& b) {
  return a.requested_compute() == b.requested_compute() && a.compute_limit == b.compute_limit;
}

std::string new_uid() {
  std::random_device source;
  return text("{:016x}", std::uniform_int_distribution<std::uint64_t>()(source));
}

Reconciler::Reconciler(Machine& machine, MpsServices& mps, store::Store& store, const host::Leases& leases,
                       const model::Config& config, std::function<void()> watch_queue)
    : machine_(machine),
      mps_(mps),
      store_(store),
      leases_(leases),
      stop_grace_(config.stop_grace),
      suspend_drain_(config.suspend_drain),
      zero_memory_(config.zero_memory),
      watch_queue_(std::move(watch_queue)),
      arbiter_(config.borrowers_window, leases,
               [this](const host::PartitionDirectory& directory) { tend_soon(base_name(directory.path())); }),
      roster_(machine.gpus(), config, arbiter_),
      lender_(roster_, machine.gpus(), config, std::bind_front(&Reconciler::record, this)),
      devices_(config.cdi_directory.value(), machine.state(), machine.driver()),
      driver_limits_(machine) {}

// This one is for any thread. The delay bounds what a flood of notices can cost.
void Reconciler::tend_soon(const std::string& uid) {
  const std::lock_guard lock(newcomers_mutex_);
  if (!newcomers_.insert(uid).second) return;
  const auto look = [this, uid] {
    std::unique_lock looking(newcomers_mutex_);
    newcomers_.erase(uid);
    looking.unlock();
    if (LivePartition* live = roster_.with_uid(uid)) tend(*live);
  };
  worker_.post(look, 2ms);
}

void Reconciler::adopt(model::Partition partition) {
  // A daemon may have died between starting a partition from the queue and recording where.
  const auto admitted = host::PartitionDirectory::admitted(machine_.state().partition(partition.uid));
  if (admitted && !placed_alike(admitted->status, partition.status)) {
    partition = *admitted;
    store_.write({.updated = {partition}});
  }
  if (partition.status.state == State::kPending) return enqueue(std::move(partition));
  const model::Lifetime lifetime = partition.status.lifetime;
  try {
    for (model::Placement& placement : partition.status.gpus) {
      const auto gpu = std::ranges::find(machine_.gpus(), placement.uuid, &model::Gpu::uuid);
      if (gpu == machine_.gpus().end()) fail(Code::kNotFound, "its GPU {} is gone", placement.uuid);
      placement.index = gpu->index;
      placement.card_bytes = gpu->usable_bytes;
      placement.traits =
          machine_.known_traits(placement.device_uuid()).value_or(model::Traits{{.sms = placement.sms}, false});
      if (partition.spec.mps_pool) roster_.restore_pool(*partition.spec.mps_pool, placement);
    }
    partition.status.state = lifetime.waiter ? State::kStarting : State::kRunning;
    LivePartition& live = enrol(partition);
    live.creator = lifetime.waiter;
    if (live.keepers.owned()) record(live, Severity::kNormal, "Adopted", "taken over by a new daemon");
    live.attendance = live.directory->take_attendance();
    adopt_suspension(live);
    // Its engine may have been removed from the spec just before.
    if (launch::EngineRun(live.directory->path()).exists()) engage(live);
    evacuate(live);
    tend(live);
    // Not until all have been adopted, or the first would be lent what belongs to the rest.
    if (std::exchange(settlement_due_, true)) return;
    worker_.post([this] {
      settlement_due_ = false;
      for (LivePartition& adopted : roster_.all()) {
        follow_successor(adopted);
        // The configuration may have given its account to a tenant.
        if (const std::string why = obstacle_to_confinement(adopted); !why.empty())
          stop(adopted, Severity::kWarning, "Unconfined", "stopping the partition: " + why);
      }
      arbiter_.settle(roster_.claims());
    });
  } catch (const Error& error) {
    if (lifetime.declared) return enqueue(std::move(partition));
    record_event(store_, event_of(partition, Severity::kNormal, "Removed", text("forgotten: {}", error.what())));
    forget(partition.uid);
  }
}

void Reconciler::forget(const std::string& uid) {
  store_.erase(uid);
  remove_tree(machine_.state().log_of(uid));
}

std::future<void> Reconciler::evict(const std::string& uid) {
  return std::async(std::launch::async, [this, uid] {
    const std::string path = machine_.state().partition(uid);
    if (host::PartitionDirectory::occupied(path)) {
      record_event(store_, {.severity = Severity::kWarning,
                            .reason = "Evicted",
                            .partition_uid = uid,
                            .message = text("stopping the processes of the partition with uid {}: its record or files "
                                            "are lost, so its memory cannot be accounted for",
                                            uid)});
      host::PartitionDirectory::patch(path);
      const auto directory = std::make_shared<host::PartitionDirectory>(path, 0);
      // Its tier is unknown, and detaching a process that is no client does no harm.
      const host::Stopper careful(directory, [this](const std::vector<pid_t>& clients) {
        for (const MpsService* mps : mps_.all()) {
          if (mps->running()) mps->detach(clients);
        }
      });
      careful.stop([&] { return host::find_members(*directory, machine_.state().root()); },
                   std::min(stop_grace_, kStraysGrace));
    }
    driver_limits_.release(uid);
    remove_tree(path);
  });
}

Reconciler::Creation Reconciler::create(const model::Partition& partition, std::optional<ProcessId> creator) {
  start(partition, creator);
  balance();
  Creation creation{store_.add(partition), arbiter_.settle(roster_.claims())};
  record_event(store_, admission_of(partition));
  return creation;
}

void Reconciler::start(const model::Partition& partition, std::optional<ProcessId> creator) {
  const std::string path = machine_.state().partition(partition.uid);
  try {
    const uid_t owner = machine_.uid_of(partition.account);
    if (owner != machine_.account().uid) machine_.state().open_to_accounts();
    host::PartitionDirectory::create(path, partition, owner);
    LivePartition& live = enrol(partition);
    live.creator = creator;
    live.directory->mark_as_new();
    // What it was promised may be out on loan.
    for (unsigned gpu = 0; lender_.in_use() && gpu < partition.status.gpus.size(); ++gpu)
      live.directory->memory().allow(gpu, 0);
    if (lender_.in_use()) balance_soon();
    if (partition.status.lifetime.declared) tend_soon(partition.uid);
  } catch (const Error&) {
    remove_tree(path);
    throw;
  }
}

void Reconciler::resize(LivePartition& live, const model::Partition& wanted) {
  if (const std::string change = describe_change(live.partition.spec, wanted.spec); !change.empty())
    record(live, Severity::kNormal, "Resized", change);
  const bool had_engine = live.partition.spec.engine.has_value();
  live.partition.spec = wanted.spec;
  live.partition.generation = wanted.generation;
  live.partition.status.gpus = wanted.status.gpus;
  live.promised_bytes.clear();
  // A higher limit gives nothing until the lender has seen it.
  for (unsigned gpu = 0; lender_.in_use() && gpu < wanted.status.gpus.size(); ++gpu)
    live.directory->memory().allow(gpu, 0);
  grant_memory(live);
  if (had_engine != wanted.spec.engine.has_value()) sync_device(live);
  tend(live);
  if (lender_.in_use()) balance_soon();
  keep_copy(live);
}

void Reconciler::keep_copy(const LivePartition& live) {
  try {
    live.directory->record(live.partition);
  } catch (const Error& error) {
    log_line(error.what());  // the change is committed, and this copy matters only if the database is lost
  }
}

LivePartition& Reconciler::enrol(model::Partition partition) {
  // Made apart, so that a failure leaves the roster as it was.
  std::list<LivePartition> fresh;
  const std::string path = machine_.state().partition(partition.uid);
  LivePartition& live = fresh.emplace_back(std::move(partition), path);
  roster_.all().splice(roster_.all().end(), fresh);
  for (const model::Placement& placement : live.partition.status.gpus)
    live.cards_can_swap = live.cards_can_swap && placement.traits.can_swap;
  if (!std::exchange(round_due_, true)) worker_.post([this] { round(); }, kRound);
  grant_memory(live);  // the last daemon may have died between a commit and its grant
  live.directory->memory().set_zeroing(zero_memory_ || live.partition.spec.trust != model::Trust::kTrusted,
                                       zero_memory_);
  sync_device(live);
  return live;
}

MpsService& Reconciler::mps_of(const LivePartition& live) const {
  return mps_.of(live.directory->owner(), mps_.scope_of(live.partition.status));
}

model::LaunchSpec Reconciler::launch_spec(const LivePartition& live) const {
  const launch::Site site{live.directory->path(),
                          under_mps(live) ? mps_of(live).pipes() : machine_.pipes_without_mps()};
  model::LaunchSpec spec =
      launch::make_launch_spec(live.partition, site, machine_.gpus_with_minors(), machine_.state(), machine_.driver());
  if (const std::optional<std::string>& pool = live.partition.spec.mps_pool) {
    // While the pool is not set up, a client must reach no server, or it would get one that has the whole card.
    spec.environment[device::kMpsPipeVariable] = machine_.pipes_without_mps();
    for (const auto& [name, value] : mps_of(live).environment_of(*pool)) spec.environment[name] = value;
  }
  spec.driver_limit = driver_limits_.covers(live.partition);
  return spec;
}

void Reconciler::sync_driver_limit(LivePartition& live) {
  if (!driver_limits_.covers(live.partition) || live.partition.status.state == State::kStopping) return;
  const DriverLimits::Wanted wanted = driver_limits_.wanted_for(live.partition);
  if (std::exchange(live.driver_limit, wanted) != wanted) driver_limits_.follow(live.partition.uid, wanted);
}

bool Reconciler::try_driver_limit(const model::Partition& partition, const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    record_event(store_, event_of(partition, Severity::kNormal, "NoDriverLimit",
                                  text("a command has only Tranche's own cap: {}", error.what())));
    return false;
  }
}

void Reconciler::sync_device(const LivePartition& live) {
  const model::Partition& partition = live.partition;
  const bool offered = container::is_device(partition) && partition.status.state != State::kStopping;
  try {
    offered ? devices_.publish(partition, launch_spec(live)) : devices_.withdraw(partition.name);
  } catch (const Error& error) {
    record(live, Severity::kWarning, "CdiFailed",
           text("its CDI device is not {}: {}", offered ? "published" : "withdrawn", error.what()));
  }
}

void Reconciler::sweep_devices() {
  try {
    devices_.sweep();
  } catch (const Error& error) {
    log_line(error.what());
  }
}

void Reconciler::tend(LivePartition& live) {
  live.attendance = live.directory->take_attendance();
  model::PartitionStatus& status = live.partition.status;
  if (live.attendance.damaged) {
    if (live.engine) live.engine->hurry();
    return stop(live, Severity::kWarning, "LedgerDamaged",
                "stopping the partition: its ledger or grant was overwritten or cut short, so its limit cannot be "
                "enforced; find what writes to TRANCHE_PARTITION_DIR");
  }
  for (unsigned gpu = 0; gpu < status.gpus.size(); ++gpu) {
    model::Placement& placement = status.gpus[gpu];
    placement.memory_used_bytes = live.attendance.used_bytes[gpu];
    placement.memory_moved_bytes = live.attendance.moved_bytes[gpu];
    const std::uint64_t used_bytes = placement.memory_held_bytes();
    placement.memory_tolerated_bytes = live.directory->follow_shrink(gpu, used_bytes);
    placement.memory_excess_bytes =
        minus(std::min(used_bytes, placement.memory_tolerated_bytes), placement.memory_limit_bytes);
  }
  sync_driver_limit(live);
  if (under_mps(live) && live.attendance.mps_was_missed && !std::exchange(live.mps_miss_reported, true)) {
    record(
        live, Severity::kWarning, "MpsNotAttached",
        "a process did not reach MPS; keep CUDA_MPS_PIPE_DIRECTORY in its environment, or use --isolation timeslice");
  }
  const bool awaited = status.state == State::kStarting && Clock::now() - live.born < kTimeToSit &&
                       (!live.creator || alive(*live.creator));
  if (!status.lifetime.declared && !status.lifetime.successor && !live.keepers.owned()) {
    if (!awaited) stop(live, Severity::kNormal, "Orphaned", "the `run` that owned it has gone");
  } else if (status.state == State::kStarting) {
    status.state = State::kRunning;
  }
  tend_engine(live);
  tend_suspension(live);
  tell_of_zeroing(live);
}

std::vector<policy::Card> Reconciler::cards(const std::vector<host::CardCensus>& survey) {
  if (lender_.in_use()) lender_.appraise();
  return roster_.cards(roster_.attribute(survey));
}

void Reconciler::tend_all() {
  for (LivePartition& live : roster_.all()) {
    if (!is_vacant(live)) tend(live);
  }
}

void Reconciler::stop(LivePartition& live, Severity severity, const std::string& reason, const std::string& message,
                      Duration longest_grace) {
  model::PartitionStatus& status = live.partition.status;
  if (status.state == State::kStopping) return;
  record(live, severity, reason, message);
  live.suspension.end();
  std::thread([this, drain = live.engine ? live.engine->retire(longest_grace) : nullptr, stopper = stopper(live),
               directory = live.directory, uid = live.partition.uid, grace = std::min(stop_grace_, longest_grace)] {
    if (drain) drain();
    stopper.stop([&] { return host::find_members(*directory, machine_.state().root()); }, grace);
    driver_limits_.release(uid);
    worker_.post([this, uid] { remove(uid, Clock::now() + kTimeToLetGo); });
  }).detach();
  status.state = State::kStopping;
  status.reason = message;
  sync_device(live);
}

host::Stopper Reconciler::stopper(const LivePartition& live) const {
  if (!under_mps(live)) return {live.directory, nullptr};
  return {live.directory, [&mps = mps_of(live)](const std::vector<pid_t>& clients) {
            if (!mps.faulted()) mps.detach(clients);
          }};
}

void Reconciler::stop_processes(host::Stopper stopper, std::vector<ProcessId> processes, Duration grace) {
  std::thread([how = std::move(stopper), left = std::move(processes), grace]() mutable {
    const auto living = [&] {
      std::erase_if(left, [](ProcessId process) { return !alive(process); });
      return left;
    };
    how.stop(living, grace);
  }).detach();
}

void Reconciler::remove(const std::string& uid, Clock::time_point at_the_latest) {
  LivePartition& live = *roster_.with_uid(uid);
  if (!live.released && live.keepers.owned() && Clock::now() < at_the_latest) {
    return worker_.post([this, uid, at_the_latest] { remove(uid, at_the_latest); }, 5ms);
  }
  tend(live);
  roster_.note_end(live);
  remove_tree(live.directory->path());
  if (!live.partition.status.lifetime.declared) {
    forget(uid);
  } else if (!closed_) {
    enqueue(live.partition);
  }
  if (live.partition.status.gpus.front().instance) watch_queue_();  // which also removes idle instances
  std::promise<void> removal = std::move(live.removal);
  roster_.all().remove_if([&](const LivePartition& other) { return &other == &live; });
  arbiter_.settle(roster_.claims());
  if (lender_.in_use()) balance_soon();
  removal.set_value();
}

void Reconciler::round() {
  round_due_ = !roster_.all().empty();
  if (!round_due_) return;
  worker_.post([this] { round(); }, kRound);
  std::set<MpsService*> in_use;
  unsigned turn = ++rounds_;
  for (LivePartition& live : roster_.all()) {
    if (++turn % kRoundsForVacant == 0 || !is_vacant(live)) tend(live);
    follow_successor(live);
    tell_of_boost(live);
    if (under_mps(live)) in_use.insert(&mps_of(live));
  }
  balance();
  for (MpsService* mps : in_use) {
    if (!mps->running()) revive_mps(*mps);
  }
  if (std::exchange(surveying_, true)) return;
  nvml_worker_.post([this] {
    try {
      worker_.post([this, survey = machine_.survey()] { watch(survey); });
    } catch (const std::exception&) {
      worker_.post([this] { surveying_ = false; });  // or nothing would be watched again
      throw;
    }
  });
}

void Reconciler::watch(const std::vector<host::CardCensus>& survey) {
  surveying_ = false;
  const Attribution attribution = roster_.attribute(survey);
  for (LivePartition& live : roster_.all()) live.audit(survey, attribution.presences_of(live));
  if (lender_.in_use()) lender_.observe(roster_.cards(attribution));
  for (LivePartition& live : roster_.all()) {
    watch_device(live, survey);
    const std::vector<host::Presence>& presences = attribution.presences_of(live);
    std::vector<host::Finding> findings = live.watchdog.review(live.partition.status, presences, Clock::now());
    const bool has_contexts =
        std::ranges::any_of(live.attendance.attendees, [](const host::Attendee& one) { return one.contexts > 0; });
    if (auto blind = live.watchdog.review_sight(has_contexts, presences, Clock::now())) findings.push_back(*blind);
    for (const host::Finding& finding : findings) {
      // A partition that is being stopped has clients that were detached on purpose.
      if (!finding.culprit && live.partition.status.state == State::kStopping) continue;
      record(live, Severity::kWarning, finding.reason, finding.message);
      if (!finding.culprit) continue;
      stop_processes(stopper(live), {*finding.culprit}, std::min(stop_grace_, kOffendersGrace));
    }
  }
}

void Reconciler::record(const LivePartition& live, Severity severity, const std::string& reason,
                        const std::string& message) {
  record_event(store_, event_of(live.partition, severity, reason, message));
  if (severity != Severity::kWarning) return;
  std::vector<ProcessId> keepers;
  for (const host::Seat& seat : live.keepers.seats()) keepers.push_back(seat.keeper);
  host::Stopper(live.directory, nullptr).signal(keepers, host::kNewsSignal);
}

}  // namespace tranche::control
