#include "control/engine.h"

#include <algorithm>
#include <csignal>
#include <random>

#include "base/error.h"
#include "host/members.h"
#include "launch/engine_shim.h"
#include "launch/port.h"

namespace tranche::control {
namespace {

using launch::Ending;
using model::Severity;
using model::State;

constexpr Duration kFirstBackOff = 1s;
constexpr Duration kLongestBackOff = 5min;
constexpr Duration kSteadyAfter = 1min;  // of being ready, which resets the back-off
constexpr Duration kSettling = 2s;       // for which one that cannot be asked must stay up, to count as ready
constexpr Duration kLeftoversGrace = 10s;

// Each question is a line in the engine's own log.
constexpr Duration kAskWhileStarting = 250ms;
constexpr Duration kAskWhileReady = 5s;
constexpr Duration kAskAgain = 1s;
constexpr Duration kReportsLag = 250ms;  // of a guest, about its calls
constexpr unsigned kMostUnanswered = 3;

void drain_and_stop(const launch::EngineRun& files, const Ending& ending, const host::Stopper& stopper,
                    Duration patience, const std::string& uid, const std::string& state_root) {
  wait_until(10s, [&] { return files.pids() || !files.has_shim(); });
  const launch::EnginePids pids = files.pids().value_or(launch::EnginePids{});
  const auto deadline = Clock::now() + (alive(pids.main) ? patience : std::min(patience, kLeftoversGrace));
  // The main process stops its own workers, and many engines take a second signal for an order to drop their requests.
  const bool first = !files.verdict();
  if (first) files.record_verdict(ending);
  stopper.signal({pids.main}, SIGCONT);
  if (!survives(pids.main.pid, SIGTERM) || (first && !alive(pids.shim))) {
    stopper.signal({pids.main}, SIGTERM);
  } else {
    send_signal(pids.shim, launch::kDrainSignal);
  }
  wait_until(patience, [&] { return !alive(pids.main); });
  stopper.stop([&] { return host::find_engine_members(uid, pids.shim, pids.main, state_root); },
               std::chrono::ceil<Duration>(deadline - Clock::now()));
  if (!wait_until(2s, [&] { return !files.has_shim(); })) send_signal(pids.shim, SIGKILL);
}

}  // namespace

Engine::Engine(const model::Partition& partition, Host host)
    : partition_(partition),
      host_(std::move(host)),
      run_(new Run{launch::EngineRun(host_.machine.state().partition(partition.uid))}) {
  const launch::EngineRun& files = run_->files;
  const auto order = files.order();
  if (!order && !files.has_shim()) return;
  phase_ = Phase::kUp;
  adopted_ = true;
  if (!order || !order->spec.engine || !order->status.engine) return;  // it then counts as changed, and is restarted
  spec_ = order->spec.engine;
  status_ = *order->status.engine;
  host_.ports.insert(port_ = status_.port.value_or(0));
  deadline_ = Clock::now() + spec_->start_timeout;
  status_.ready = files.was_ready();
  if (status_.ready) first_ready_ = Clock::now();
}

Engine::~Engine() { host_.ports.erase(port_); }

void Engine::tend(bool suspended) {
  if (task_.valid() && task_.wait_for(0s) != std::future_status::timeout) {
    const std::string problem = task_.get();
    if (phase_ == Phase::kUp) {
      answered_ = Clock::now();
      if (!suspended) take_answer(problem);
    } else if (phase_ == Phase::kEnding) {
      problem.empty() ? plan_restart() : end(ending_, host_.stopper(), Duration::max());
    } else if (phase_ == Phase::kLaunching && problem.empty()) {
      phase_ = Phase::kUp;
    } else if (phase_ == Phase::kLaunching) {
      ending_ = {Ending::Kind::kFailure, "could not start: " + problem};
      host_.record(Severity::kWarning, "EngineFailed", "its engine " + ending_.how);
      plan_restart();
    }
  }
  if (phase_ == Phase::kResting) rest();
  if (phase_ == Phase::kUp) watch(suspended);
}

void Engine::rest() {
  if (!partition_.spec.engine) return;
  if (partition_.spec.engine != spec_) {
    short_runs_ = 0;
    due_ = Clock::now();
  }
  if (!is_due()) return;
  try {
    if (const std::string obstacle = host_.obstacle(); !obstacle.empty()) fail(Code::kUnavailable, "{}", obstacle);
    launch();
  } catch (const Error& error) {
    reason_ = text("its engine waits to start, since {}", error.what());
  }
}

bool Engine::is_due() const {
  return phase_ == Phase::kResting && partition_.spec.engine && due_ && Clock::now() >= *due_;
}

bool Engine::was_asked_at(Clock::time_point moment) const {
  return moment >= asked_ && (is_being_asked() || moment <= answered_ + kReportsLag);
}

void Engine::launch() {
  const Machine& machine = host_.machine;
  const model::LaunchSpec spec = host_.launch_spec();
  choose_port();
  status_.restarts += spec_ ? 1 : 0;
  status_.port = port_;
  spec_ = partition_.spec.engine;
  phase_ = Phase::kLaunching;
  reason_ = "its engine is starting";
  first_ready_.reset();
  run_->hurried = false;
  began_ = Clock::now();
  deadline_ = Clock::now() + spec_.value().start_timeout;
  due_ = Clock::now();
  host_.record(Severity::kNormal, "EngineStarted", text("as {}, with the port {}", partition_.account, port_));

  model::Partition order = partition_;
  order.status.engine = status_;
  in_background([run = run_, order, spec, prepare_cgroup = host_.prepare_cgroup, shim = machine.engine_shim(order.uid),
                 log = machine.state().log_of(order.uid)] {
    const std::lock_guard lock(run->mutex);
    if (run->retired) return std::string();
    make_directory(log);
    model::LaunchSpec limited = spec;
    limited.driver_limit = prepare_cgroup(order);
    run->files.start(order, limited, shim);
    wait_until(1s, [&] { return run->files.pids() || !run->files.has_shim(); });
    return std::string();
  });
}

// A port that has worked is kept, for the sake of whoever calls it.
void Engine::choose_port() {
  if (port_ != 0 && launch::is_free(port_, first_ready_.has_value())) return;
  host_.ports.erase(std::exchange(port_, 0));
  std::random_device source;
  for (int attempt = 0; attempt < 100 && port_ == 0; ++attempt) {
    const auto port = std::uniform_int_distribution(launch::kFirstPort, launch::kLastPort)(source);
    if (launch::is_free(port, false) && host_.ports.insert(port).second) port_ = port;
  }
  if (port_ == 0) fail(Code::kUnavailable, "no port from {} to {} is free", launch::kFirstPort, launch::kLastPort);
}

void Engine::watch(bool suspended) {
  if (runs_alike(partition_.spec.engine, spec_)) spec_ = partition_.spec.engine;
  const launch::EngineRun& files = run_->files;
  const Duration drain = spec_.value_or(model::EngineSpec{}).drain_timeout;
  const bool has_shim = files.has_shim();  // first, since the shim writes the rest before it goes
  const auto pids = status_.pid ? std::nullopt : files.pids();
  if (pids) status_.pid = pids->main.pid;
  // The last daemon had begun to end it, and has said why.
  if (const auto verdict = files.verdict()) return end(*verdict, host_.stopper(), drain);

  std::optional<Ending> ending = files.exit();
  if (!ending && !has_shim) {
    ending = status_.pid ? Ending{Ending::Kind::kFailure, "lost its shim"}
                         : Ending{adopted_ ? Ending::Kind::kOnPurpose : Ending::Kind::kFailure, "was never started"};
  }
  if (!ending && !runs_alike(partition_.spec.engine, spec_)) {
    ending = {Ending::Kind::kOnPurpose, partition_.spec.engine ? "was changed" : "was removed"};
  }
  if (suspended && spec_) deadline_ = Clock::now() + spec_->start_timeout;
  if (!ending && !status_.ready && Clock::now() > deadline_) {
    ending = {Ending::Kind::kFailure,
              text("was not ready within {}: {}", spell(spec_.value().start_timeout), why_not_)};
  }
  if (ending) {
    const bool failed = ending->kind == Ending::Kind::kFailure;
    host_.record(failed ? Severity::kWarning : Severity::kNormal, failed ? "EngineFailed" : "EngineStopped",
                 "its engine " + ending->how);
    return end(*ending, host_.stopper(), drain);
  }

  if (suspended || task_.valid() || !status_.pid || Clock::now() < due_) return;
  if (!spec_.value().ready && !spec_->names_port()) {
    return take_answer(status_.ready || Clock::now() - began_ > kSettling ? "" : "it has only just started");
  }
  asked_ = Clock::now();
  in_background([port = port_, path = spec_->ready] { return launch::ask_if_ready(port, path); });
}

void Engine::take_answer(const std::string& why_not) {
  why_not_ = why_not;
  unanswered_ = why_not.empty() ? 0 : unanswered_ + 1;
  if (why_not.empty() && !std::exchange(status_.ready, true)) {
    if (!first_ready_) first_ready_ = Clock::now();
    run_->files.record_ready();
    host_.record(Severity::kNormal, "EngineReady", text("its engine is ready, with the port {}", port_));
  } else if (status_.ready && unanswered_ >= kMostUnanswered) {
    status_.ready = false;
    deadline_ = Clock::now() + spec_.value().start_timeout;
    host_.record(Severity::kWarning, "EngineUnready", "its engine is no longer ready: " + why_not);
  }
  if (!status_.ready) reason_ = "its engine is not ready: " + why_not;
  due_ = Clock::now() + (!status_.ready ? kAskWhileStarting : unanswered_ > 0 ? kAskAgain : kAskWhileReady);
}

void Engine::interrupt(const std::string& how, const host::Stopper& stopper, Duration patience) {
  hurry();
  if (phase_ == Phase::kUp) end({Ending::Kind::kFailure, how}, stopper, patience);
}

void Engine::end(const Ending& ending, const host::Stopper& stopper, Duration patience) {
  phase_ = Phase::kEnding;
  ending_ = ending;
  status_.ready = false;
  reason_ = text("its engine {}, and is being stopped", ending.how);
  in_background([task = ender(ending, stopper, patience)] {
    task();
    return std::string();
  });
}

std::function<void()> Engine::retire(Duration patience) {
  phase_ = Phase::kRetired;
  status_.ready = false;
  return ender({Ending::Kind::kOnPurpose, "was stopped"}, host_.stopper(), patience);
}

std::function<void()> Engine::ender(const Ending& ending, host::Stopper stopper, Duration patience) const {
  const Duration drain = std::min(patience, spec_.value_or(model::EngineSpec{}).drain_timeout);
  return [=, run = run_, how = std::move(stopper), uid = partition_.uid, root = host_.machine.state().root(),
          for_good = phase_ == Phase::kRetired, &leases = host_.leases] {
    const std::lock_guard lock(run->mutex);
    run->retired = run->retired || for_good;
    if (ending.kind == Ending::Kind::kOnPurpose && !run->files.verdict()) {
      wait_until(drain, [&] { return run->hurried || !leases.may_have_requests(uid, Clock::now()); });
    }
    drain_and_stop(run->files, ending, how, drain, uid, root);
  };
}

void Engine::plan_restart() {
  phase_ = Phase::kResting;
  adopted_ = false;
  status_ = {.restarts = status_.restarts, .last_exit = ending_.how};
  reason_ = "its engine " + ending_.how;
  due_ = Clock::now();
  if (ending_.kind == Ending::Kind::kOnPurpose) return;

  const model::Restart policy = spec_.value_or(model::EngineSpec{}).restart;
  if (policy == model::Restart::kNever ||
      (policy == model::Restart::kOnFailure && ending_.kind == Ending::Kind::kClean)) {
    return due_.reset();
  }
  if (first_ready_ && Clock::now() - *first_ready_ > kSteadyAfter) short_runs_ = 0;
  const Duration back_off = std::min(kFirstBackOff * (1 << std::min(short_runs_++, 16U)), kLongestBackOff);
  due_ = Clock::now() + back_off;
  reason_ += text("; it starts again after {}", spell(back_off));
}

// Its environment would not tell, since a worker that sets its title overwrites that.
bool Engine::has_process(ProcessId process) const {
  const ProcessId shim = run_->files.pids().value_or(launch::EnginePids{}).shim;
  auto ancestor = find_process(process.pid);
  for (int depth = 0; ancestor && ancestor->id != shim && depth < 256; ++depth)
    ancestor = find_process(ancestor->parent);
  return ancestor && ancestor->id == shim;
}

bool Engine::forget_if_removed() {
  if (partition_.spec.engine || phase_ != Phase::kResting) return false;
  run_->files.remove();
  return true;
}

void Engine::describe(model::PartitionStatus& status) const {
  if (status_.ready) return;
  status.reason = reason_;
  const bool has_ended = phase_ == Phase::kResting || phase_ == Phase::kEnding;
  if (!has_ended || ending_.how.empty() || ending_.kind == Ending::Kind::kOnPurpose) {
    status.state = State::kStarting;
  } else {
    status.state = ending_.kind == Ending::Kind::kClean ? State::kStopped : State::kFailed;
  }
}

// Any earlier task's result is dropped.
void Engine::in_background(std::function<std::string()> task) {
  std::promise<std::string> outcome;
  task_ = outcome.get_future();
  const auto work = [run = std::move(task), wake = host_.wake](std::promise<std::string> result) {
    try {
      result.set_value(run());
    } catch (const std::exception& error) {
      result.set_value(error.what());
    }
    wake();
  };
  try {
    std::thread(work, std::move(outcome)).detach();
  } catch (const std::system_error& error) {
    task_ = std::async(std::launch::deferred, [cause = std::string(error.what())] { return cause; });
  }
}

}  // namespace tranche::control
