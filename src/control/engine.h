// Keeps one partition's engine running: starts it, watches it, drains it, and starts it again.
//
// It belongs to the reconciler's thread. Whatever blocks is left to a thread of its own, whose result a later tend()
// takes. All that the next daemon needs is in the run's files.
#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "control/machine.h"
#include "host/leases.h"
#include "host/stopper.h"
#include "launch/engine_run.h"

namespace tranche::control {

class Engine {
 public:
  // What it needs of the reconciler. Only `leases`, `wake` and `prepare_cgroup` are used from other threads.
  struct Host {
    const Machine& machine;
    std::set<std::uint16_t>& ports;  // of all engines
    const host::Leases& leases;
    std::function<void()> wake;  // asks for tend()
    std::function<void(model::Severity, const std::string& reason, const std::string& message)> record;
    std::function<std::string()> obstacle;  // why it must not start just now, or nothing
    std::function<model::LaunchSpec()> launch_spec;
    std::function<host::Stopper()> stopper;
    std::function<bool(const model::Partition&)> prepare_cgroup;  // says whether it has a limit; it blocks
  };

  // Takes over the run that an earlier daemon left, if there is one. `partition` must outlive it.
  Engine(const model::Partition& partition, Host host);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // One that is `suspended` cannot answer, so it is not asked and keeps its last answer.
  void tend(bool suspended);

  // Ends the run as a failure, with no longer than `patience` to drain.
  void interrupt(const std::string& how, const host::Stopper& stopper, Duration patience);

  // For a partition that is stopping. Returns a task that drains and ends the run, and blocks.
  std::function<void()> retire(Duration patience);

  // A run that is ended on purpose is first shown as not ready, and left until the gateway has no request there, since
  // many engines abort theirs. This gives up that wait for the present run, even if it has begun.
  void hurry() { run_->hurried = true; }

  // Once it has left the spec and has ended, clears its files for a later engine, and says so.
  bool forget_if_removed();

  bool has_process(ProcessId process) const;
  bool ready() const { return status_.ready; }
  bool is_starting() const { return !status_.ready && (phase_ == Phase::kLaunching || phase_ == Phase::kUp); }
  bool is_due() const;  // to be started
  // Some engines answer a health check with GPU work, which is no sign of use.
  bool is_being_asked() const { return phase_ == Phase::kUp && task_.valid(); }
  bool was_asked_at(Clock::time_point moment) const;
  const model::EngineStatus& status() const { return status_; }
  // Sets the state and the reason of a partition that is not stopping.
  void describe(model::PartitionStatus& status) const;

 private:
  enum class Phase { kResting, kLaunching, kUp, kEnding, kRetired };

  // Shared with the threads, which take turns.
  struct Run {
    launch::EngineRun files;
    std::mutex mutex;
    bool retired = false;
    std::atomic<bool> hurried = false;
  };

  void rest();
  void launch();
  void watch(bool suspended);
  void take_answer(const std::string& why_not);
  void end(const launch::Ending& ending, const host::Stopper& stopper, Duration patience);
  std::function<void()> ender(const launch::Ending& ending, host::Stopper stopper, Duration patience) const;
  void plan_restart();
  void choose_port();
  void in_background(std::function<std::string()> task);

  const model::Partition& partition_;
  Host host_;
  std::shared_ptr<Run> run_;
  Phase phase_ = Phase::kResting;
  std::future<std::string> task_;  // says what went wrong, or nothing

  std::optional<model::EngineSpec> spec_;  // of the latest run
  model::EngineStatus status_;
  std::string reason_;
  std::uint16_t port_ = 0;
  launch::Ending ending_;
  bool adopted_ = false;  // an earlier daemon began the run

  std::optional<Clock::time_point> due_ = Clock::now();  // of the next start or question; never, if it has given up
  Clock::time_point deadline_;                           // for becoming ready
  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> first_ready_;
  std::string why_not_ = "it has not been asked";  // by its latest answer
  Clock::time_point asked_;
  Clock::time_point answered_;
  unsigned unanswered_ = 0;
  unsigned short_runs_ = 0;  // in a row
};

}  // namespace tranche::control
