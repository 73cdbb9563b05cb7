#include "control/control.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "control/events.h"
#include "control/tenure.h"
#include "host/members.h"
#include "launch/engine_log.h"
#include "policy/confinement.h"
#include "policy/mig/berths.h"

namespace tranche::control {
namespace {

using model::Isolation;
using model::Severity;

bool same_sizes(const model::PartitionSpec& a, const model::PartitionSpec& b) {
  return same_compute(a, b) && a.memory_request == b.memory_request && a.memory_limit == b.memory_limit;
}

// A gateway that has outlived the last daemon may be streaming from these, and has yet to say so.
std::vector<model::Lease> presumed_leases(const std::vector<model::Partition>& recorded, const StateDirectory& state) {
  std::vector<model::Lease> leases;
  for (const model::Partition& partition : recorded) {
    const std::optional<model::ServingSpec>& serving = partition.spec.serving;
    if (serving && (serving->url || launch::EngineRun(state.partition(partition.uid)).exists()))
      leases.push_back({partition.uid});
  }
  return leases;
}

// The last daemon has usually left its findings. An instance that has gone is noticed by the first surveys.
void learn_instance_of(const model::Partition& partition, Machine& machine) {
  if (partition.status.gpus.empty() || !partition.status.gpus.front().instance) return;
  if (!exists(machine.state().partition(partition.uid))) return;
  try {
    machine.learn_traits(partition.status.gpus.front().device_uuid());
  } catch (const Error& error) {
    log_line(error.what());
  }
}

std::uint64_t room_on(const policy::Card& card) {
  if (card.is_divided()) return policy::mig::largest_room_bytes(card);
  const auto is_alone = [](const policy::Resident& resident) { return resident.trust != model::Trust::kTrusted; };
  return std::ranges::any_of(card.residents, is_alone) ? 0 : card.unreserved_bytes();
}

[[noreturn]] void refuse_as_pending(const model::Partition& partition) {
  fail(Code::kRefused, "{} is still waiting to start: {}", partition.name, partition.status.reason);
}

}  // namespace

Control::Control(Machine& machine, model::Config config)
    : machine_(machine),
      config_(std::move(config)),
      store_(machine.state().database()),
      mps_(machine, config_),
      divider_(machine, mps_, config_,
               [this](Severity severity, const std::string& reason, const std::string& message) {
                 record_event(store_, {.severity = severity, .reason = reason, .message = message});
               }),
      reconciler_(machine, mps_, store_, leases_, config_, [this] { watch_queue(); }),
      sentry_(machine, mps_, reconciler_.reports()) {}

void Control::take_over() {
  reconciler_.start_arbiter();
  const std::lock_guard admitting(admitting_);
  const StateDirectory& state = machine_.state();
  std::vector<model::Partition> recorded = store_.partitions();
  begin_tenure(state, machine_.driver(), config_);
  // The database may have been replaced while partitions ran.
  for (const std::string& uid : list_directory(state.partitions())) {
    if (std::ranges::count(recorded, uid, &model::Partition::uid) > 0) continue;
    if (const auto partition = host::PartitionDirectory::admitted(state.partition(uid))) {
      store_.add(*partition).get();
      recorded.push_back(*partition);
    }
  }
  for (const model::Partition& partition : recorded) learn_instance_of(partition, machine_);
  leases_.hear({presumed_leases(recorded, state)}, Clock::now());
  std::vector<std::future<void>> evictions;
  reconciler_.call([&, tenants = store_.tenants()] {
    for (const model::Tenant& tenant : tenants) reconciler_.roster().declare(tenant);
    for (model::Partition& partition : recorded) {
      if (partition.account.empty()) partition.account = machine_.account().name;
      reconciler_.adopt(partition);
    }
    reconciler_.sweep_devices();
    for (const std::string& uid : list_directory(state.partitions())) {
      if (reconciler_.roster().with_uid(uid) == nullptr) evictions.push_back(reconciler_.evict(uid));
    }
  });
  for (const std::string& uid : list_directory(state.logs())) {
    if (std::ranges::count(recorded, uid, &model::Partition::uid) == 0) remove_tree(state.log_of(uid));
  }
  open_to_users(tenants());
  // Nothing may be admitted into memory that they could still take.
  for (std::future<void>& eviction : evictions) eviction.get();
  driver_limits().start_tidying();
  if (!config_.mig_gpus.empty()) divider_.begin(cards(divider_.survey()));
  serve_queue();
  sentry_.start();
}

std::vector<model::Partition> Control::partitions() {
  return reconciler_.call([&] {
    reconciler_.tend_all();
    return reconciler_.roster().reports();
  });
}

Control::Sample Control::sample_partitions() {
  return reconciler_.call([&] {
    return Sample{reconciler_.roster().sample_placed(), reconciler_.roster().take_ended()};
  });
}

model::Partition Control::partition(const std::string& name) {
  return reconciler_.call([&] { return report(name); });
}

std::vector<model::Tenant> Control::tenants() {
  return reconciler_.call([&] { return reconciler_.roster().tenants(); });
}

std::vector<model::Event> Control::events(const std::optional<std::string>& partition, std::int64_t after_id) {
  return store_.events(partition, after_id);
}

std::vector<model::Partition> Control::serving_partitions() {
  return reconciler_.call([&] {
    std::vector<model::Partition> all = reconciler_.roster().serving();
    for (const model::Partition& partition : all) {
      const model::PartitionStatus& status = partition.status;
      const bool ready =
          status.engine ? status.engine->ready : status.state == model::State::kRunning && !status.suspension;
      if (ready) leases_.expect(partition.uid, Clock::now());
    }
    return all;
  });
}

void Control::hear_gateway(model::GatewayState state) {
  if (leases_.hear(std::move(state), Clock::now())) reconciler_.heed_gateway();
}

void Control::on_change_of_routes(std::function<void()> tell) {
  reconciler_.call([&] { reconciler_.on_change_of_routes(std::move(tell)); });
}

std::vector<model::GpuReport> Control::gpus() {
  const Survey survey = divider_.survey();
  std::vector<model::GpuReport> reports;
  for (const policy::Card& card : cards(survey)) {
    reports.push_back({.gpu = card.gpu,
                       .used_bytes = survey.cards[card.gpu.index].used_bytes,
                       .reserved_bytes = card.reserved_bytes(),
                       .outside_bytes = card.outside_bytes(),
                       .unreserved_bytes = room_on(card),
                       .compute_requested = card.compute_requested(),
                       .partitions = static_cast<unsigned>(card.residents.size()),
                       .simulated = machine_.driver().simulate.has_value(),
                       .mig = card.mig,
                       .set_aside_bytes = card.set_aside_bytes});
    for (const policy::Resident& resident : card.residents) {
      if (!resident.instance || !card.mig) continue;
      std::vector<model::GpuInstance>& instances = reports.back().mig->instances;
      const auto own = std::ranges::find(instances, resident.instance->id, &model::GpuInstance::id);
      if (own != instances.end()) own->holders.push_back(resident.name);
    }
  }
  return reports;
}

model::Partition Control::create(model::Partition partition, pid_t creator) {
  validate(partition.spec);
  policy::refuse_if_bare(partition);
  Survey survey = divider_.survey();
  // Starting MPS takes seconds, for which no other admission should wait. It is not started for a request that would
  // be refused anyway, or would get another tier.
  if (MpsService& mps = mps_.of(machine_.uid_of(partition.account));
      partition.spec.isolation != Isolation::kTimeslice && mps_.has_common_cards()) {
    const auto would_use_it = [&] {
      const model::PartitionStatus status = admit(partition, survey.cards, "");
      return status.under_mps() && mps_.scope_of(status).empty();
    };
    const bool ran = mps.running() && !mps.faulted();
    if (ran || (!divider_.may_need_tidying() && reconciler_.call(would_use_it))) mps.ensure();
    if (!ran) survey = divider_.survey();
  }

  const auto process = find_process(creator);
  std::unique_lock admitting(admitting_);
  serve_queue();  // room that has just come free goes to those that have waited for it
  std::optional<Reconciler::Creation> creation;
  std::string mps_obstacle;
  for (unsigned attempt = 0; !creation; ++attempt) {
    refresh(survey);
    reconciler_.call([&] {
      partition.status = admit(partition, survey.cards, mps_obstacle);
      if (!is_ready(partition)) return;
      stamp(partition);
      creation = reconciler_.create(partition, process ? std::optional(process->id) : std::nullopt);
    });
    if (creation) break;
    if (attempt == kMostPreparations) fail(Code::kUnavailable, "{} {}", partition.name, kKeepsChanging);
    mps_obstacle = prepare(partition);
    survey = {};
  }
  admitting.unlock();
  try {
    creation->fenced.get();
    creation->committed.get();
  } catch (const Error&) {
    remove(partition.name, partition.uid);
    throw;
  }
  return this->partition(partition.name);
}

model::LaunchSpec Control::launch_spec(const std::string& name, const Guard& guard) {
  return reconciler_.call([&] {
    LivePartition& live = find(name, guard);
    reconciler_.tend(live);
    if (const model::PartitionStatus& status = live.partition.status; status.state == model::State::kStopping) {
      fail(Code::kRefused, "{} takes no more processes, because it is stopping ({})", name, status.reason);
    }
    return reconciler_.launch_spec(live);
  });
}

void Control::enter(const std::string& name, pid_t pid, const Guard& guard) {
  const model::Partition found = reconciler_.call([&] {
    LivePartition& live = find(name, guard);
    reconciler_.tend(live);
    return live.partition;
  });
  policy::refuse_if_bare(found);
  if (driver_limits().covers(found))
    reconciler_.try_driver_limit(found, [&] { driver_limits().admit(found.uid, pid); });
}

model::LogPage Control::log(const std::string& name, const model::LogQuery& query, const Guard& guard) {
  const model::Partition found = reconciler_.call([&] { return record(name, guard); });
  const std::string directory = machine_.state().log_of(found.uid);
  if (!found.spec.engine && !exists(directory)) {
    fail(Code::kRefused, "{} has no engine, and so no log; a command's output goes to whoever started it", name);
  }
  return launch::read_log(directory, query);
}

void Control::signal(const std::string& name, const model::SignalRequest& request, const Guard& guard) {
  const auto [directory, stopper] = reconciler_.call([&] {
    const LivePartition& live = find(name, guard);
    return std::pair(live.directory, reconciler_.stopper(live));
  });
  if (std::ranges::count(host::find_members(*directory, machine_.state().root()), request.process) == 0) {
    fail(Code::kNotFound, "{} has no process {} that started at that time", name, request.process.pid);
  }
  stopper.signal({request.process}, request.signal);
}

model::Partition Control::resize(const std::string& name, const model::PartitionPatch& patch, const Guard& guard) {
  // Compute requests are the roster's own arithmetic, so for them a blank survey will do.
  const auto survey = patch.has_memory() ? machine_.survey() : std::vector<host::CardCensus>(machine_.gpus().size());
  const std::lock_guard admitting(admitting_);
  Lender::Earmark earmark;
  const auto resized = reconciler_.call([&]() -> std::optional<model::Partition> {
    LivePartition& live = find(name, guard);
    reconciler_.tend(live);
    model::Partition wanted = admit_resize(live.partition, patch, survey);
    ++wanted.generation;
    earmark = reconciler_.earmark({wanted});
    return same_sizes(wanted.spec, live.partition.spec) ? std::nullopt : std::optional(std::move(wanted));
  });
  if (resized) {
    const auto commit = [&] { store_.update(*resized).get(); };
    patch.has_memory() ? driver_limits().raise_for({*resized}, commit) : commit();
    reconciler_.call([&] { return reconciler_.enact({.resized = {*resized}}); }).get();
  }
  return partition(name);
}

model::Partition Control::suspend(const std::string& name, const Guard& guard) {
  const std::string problem = reconciler_.call([&] { return reconciler_.suspend(find(name, guard)); }).get();
  if (!problem.empty()) fail(Code::kRefused, "{} was not suspended: {}", name, problem);
  return partition(name);
}

model::Partition Control::resume(const std::string& name, const Guard& guard) {
  const std::string problem = reconciler_.call([&] { return reconciler_.resume(find(name, guard)); }).get();
  if (!problem.empty()) fail(Code::kRefused, "{} has not resumed: {}", name, problem);
  return partition(name);
}

void Control::remove(const std::string& name, const std::optional<std::string>& uid, const Guard& guard) {
  // A `run` that ends is kept waiting by nothing that an apply does.
  std::unique_lock admitting(admitting_, std::defer_lock);
  if (!uid || partition(name).status.lifetime.declared) {
    admitting.lock();
    undeclare(name, uid, guard);
  }
  std::vector<std::shared_future<void>> removals;
  reconciler_.call([&] {
    if (const model::Partition& found = record(name, guard); uid && *uid != found.uid) {
      fail(Code::kNotFound, "the partition {} with that uid is gone, and another has its name", name);
    }
    reconciler_.withdraw(name, "Deleted", "it was deleted while it waited");
    for (LivePartition& live : reconciler_.roster().all()) {
      model::Lifetime& lifetime = live.partition.status.lifetime;
      if (live.partition.name != name && lifetime.successor != name) continue;
      lifetime.declared = false;
      if (uid) {
        live.released = true;
        reconciler_.stop(live, Severity::kNormal, "Ended", "its command has ended");
      } else {
        reconciler_.stop(live, Severity::kWarning, "Deleted", "stopping the partition: it was deleted");
      }
      removals.push_back(live.removed);
    }
  });
  admitting = {};
  for (const std::shared_future<void>& removed : removals) await(removed, name);
}

void Control::shut_down() {
  std::unique_lock admitting(admitting_);
  const auto removals = reconciler_.call([&] {
    reconciler_.close();
    reconciler_.prune_queue();
    std::map<std::string, std::shared_future<void>> pending;
    for (LivePartition& live : reconciler_.roster().all()) {
      if (live.engine) live.engine->hurry();
      reconciler_.stop(live, Severity::kWarning, "Shutdown", "stopping the partition: the daemon is shutting down");
      pending.emplace(live.partition.name, live.removed);
    }
    return pending;
  });
  admitting.unlock();
  for (const auto& [name, removed] : removals) await(removed, name);
  admitting.lock();
  Survey survey;
  tidy_instances(survey);
  for (MpsService* mps : mps_.all()) mps->stop();
  store_.flush();
  end_tenure(machine_.state());
}

const model::Partition& Control::record(const std::string& name, const Guard& guard) {
  const model::Partition* found = reconciler_.roster().record(name);
  if (found == nullptr) fail(Code::kNotFound, "there is no partition {}; see `tranche get partitions`", quote(name));
  if (guard) guard(*found);
  return *found;
}

LivePartition& Control::find(const std::string& name, const Guard& guard) {
  const model::Partition& found = record(name, guard);
  if (found.status.state == model::State::kPending) refuse_as_pending(found);
  return *reconciler_.roster().named(name);
}

model::Partition Control::report(const std::string& name) {
  if (const model::Partition* waiting = reconciler_.roster().waiting(name)) return *waiting;
  LivePartition& live = find(name);
  reconciler_.tend(live);
  return reconciler_.roster().report(live);
}

policy::Books Control::books(const std::vector<host::CardCensus>& survey, const std::string& mps_obstacle) {
  return {reconciler_.cards(survey), reconciler_.roster().tenants(), mps_obstacle, config_.placement};
}

void Control::require_running() const {
  if (reconciler_.closed()) fail(Code::kUnavailable, "the daemon is shutting down; try again when it has");
}

void Control::require_new(const model::Partition& partition) {
  require_running();
  Roster& roster = reconciler_.roster();
  if (roster.record(partition.name) == nullptr) return;
  fail(Code::kRefused, "there already is a partition \"{0}\"; choose another name, or join it with `tranche exec {0}`",
       partition.name);
}

model::PartitionStatus Control::admit(const model::Partition& partition, const std::vector<host::CardCensus>& survey,
                                      const std::string& mps_obstacle) {
  require_new(partition);
  reconciler_.tend_all();
  return policy::admit(partition, books(survey, mps_obstacle).snapshot(partition.tenant));
}

model::Partition Control::admit_resize(const model::Partition& partition, const model::PartitionPatch& patch,
                                       const std::vector<host::CardCensus>& survey) {
  if (patch.has_memory()) reconciler_.tend_all();
  policy::Books host = books(survey, "");
  // A partition whose tenant has left the configuration can still shrink.
  model::Partition resized = policy::admit_resize(partition, patch, {host.cards});
  if (resized.spec.requested_compute() <= partition.spec.requested_compute() &&
      resized.status.memory_limit_bytes() <= partition.status.memory_limit_bytes()) {
    return resized;
  }
  return policy::admit_resize(partition, patch, host.snapshot(partition.tenant));
}

void Control::stamp(model::Partition& partition) const {
  partition.uid = new_uid();
  partition.status.created = timestamp();
  partition.status.simulated = machine_.driver().simulate.has_value();
}

void Control::await(const std::shared_future<void>& removed, const std::string& name) const {
  if (removed.wait_for(2 * model::kLongestDrain + config_.stop_grace + 60s) == std::future_status::ready) return;
  fail(Code::kUnavailable, "a process of {} has outlasted SIGKILL; check the driver with dmesg", name);
}

}  // namespace tranche::control
