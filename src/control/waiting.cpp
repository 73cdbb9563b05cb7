// Control's part in partitions that wait for room.
#include <algorithm>

#include "base/error.h"
#include "control/control.h"
#include "policy/confinement.h"
#include "policy/queue.h"

namespace tranche::control {
namespace {

// Room also comes from programs outside Tranche, of whose end nobody tells the daemon.
constexpr Duration kQueuesRound = 100ms;
// Before a place that could not be made ready is tried again, which may change a card's mode. It doubles each time.
constexpr Duration kFirstPause = 2s;
constexpr Duration kLongestPause = 5min;

}  // namespace

model::Partition Control::create_or_wait(model::Partition partition, pid_t creator) {
  validate(partition.spec);
  policy::refuse_if_bare(partition);
  const auto process = find_process(creator);
  if (!process)
    fail(Code::kRefused, "the daemon cannot see the calling process, and so cannot tell when it stops waiting");
  partition.status = {.state = model::State::kPending, .lifetime = {.waiter = process->id}};
  stamp(partition);

  const Survey survey = divider_.survey();
  const std::lock_guard admitting(admitting_);
  reconciler_.call([&] {
    require_new(partition);
    if (reconciler_.roster().queue().size() >= policy::kLongestQueue) {
      fail(Code::kRefused, "{} partitions are waiting already; try again later", policy::kLongestQueue);
    }
    books(survey.cards, "").require_possible(partition);
  });
  store_.add(partition).get();
  reconciler_.call([&] { reconciler_.enqueue(partition); });
  setbacks_.erase(partition.name);  // of an earlier partition of that name
  serve_queue();
  return this->partition(partition.name);
}

void Control::serve_queue(Survey survey) {
  tidy_instances(survey);
  if (!reconciler_.call([&] { return reconciler_.prune_queue(); })) return;
  const Clock::time_point began = Clock::now();
  std::erase_if(setbacks_, [&](const auto& entry) { return entry.second.until + entry.second.pause < began; });
  const auto set_back = [this](const std::string& name, const std::string& reason, bool of_mps) {
    const Duration pause = std::clamp(2 * setbacks_[name].pause, kFirstPause, kLongestPause);
    setbacks_[name] = {reason, of_mps, Clock::now() + pause, pause};
  };
  std::map<std::string, std::string> obstacles;  // by account, where MPS has failed on the common cards
  std::map<std::string, unsigned> preparations;  // by name
  // Nothing is prepared for partitions that would go on waiting anyway.
  for (std::future<void> started;; survey = {}) {
    refresh(survey);
    model::Partition unready;
    reconciler_.call([&] {
      reconciler_.tend_all();
      policy::Books host = books(survey.cards, "");
      host.mps_obstacles = obstacles;
      for (const auto& [name, setback] : setbacks_) {
        if (setback.until > began) (setback.of_mps ? host.mps_setbacks : host.setbacks)[name] = setback.reason;
      }
      policy::ServedQueue served = policy::serve_queue(reconciler_.roster().queue(), std::move(host));
      // In the order of their admission, since a later one may count on an instance that is made for an earlier one.
      for (const model::Priority priority : model::kPriorities) {
        for (const model::Partition& partition : served.partitions) {
          if (partition.spec.priority != priority || partition.status.gpus.empty() || is_ready(partition)) continue;
          unready = partition;
          return;
        }
      }
      started = reconciler_.start_admitted(std::move(served));
    });
    if (started.valid()) return started.get();
    try {
      if (++preparations[unready.name] > kMostPreparations)
        fail(Code::kUnavailable, "{} {}", unready.name, kKeepsChanging);
      const std::string obstacle = prepare(unready);
      if (obstacle.empty()) continue;
      mps_.scope_of(unready.status).empty() ? void(obstacles[unready.account] = obstacle)
                                            : set_back(unready.name, obstacle, true);
    } catch (const Error& error) {
      set_back(unready.name, error.what(), false);
    }
  }
}

void Control::watch_queue() {
  if (watching_queue_.exchange(true)) return;
  const auto round = [this] {
    watching_queue_ = false;
    const std::lock_guard admitting(admitting_);
    serve_queue();
  };
  queue_worker_.post(round, kQueuesRound);
}

}  // namespace tranche::control
