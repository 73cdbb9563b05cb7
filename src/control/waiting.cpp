// Control's part in partitions that wait for room.
#include <algorithm>

#include "base/error.h"
#include "control/control.h"
#include "policy/queue.h"

namespace tranche::control {
namespace {

// Room also comes from programs outside Tranche, of whose end nobody tells the daemon.
constexpr Duration kQueuesRound = 100ms;

bool needs_mps(const model::Partition& partition) {
  return partition.status.state != model::State::kPending && partition.status.isolation == model::Isolation::kMps;
}

}  // namespace

model::Partition Control::create_or_wait(model::Partition partition, pid_t creator) {
  validate(partition.spec);
  const auto process = find_process(creator);
  if (!process)
    fail(Code::kRefused, "the daemon cannot see the calling process, and so cannot tell when it stops waiting");
  partition.status = {.state = model::State::kPending, .lifetime = {.waiter = process->id}};
  stamp(partition);

  const std::lock_guard admitting(admitting_);
  reconciler_.call([&] {
    require_new(partition);
    if (reconciler_.roster().queue().size() >= policy::kLongestQueue) {
      fail(Code::kRefused, "{} partitions are waiting already; try again later", policy::kLongestQueue);
    }
    books(std::vector<host::CardCensus>(machine_.gpus().size()), "").require_possible(partition);
  });
  store_.add(partition).get();
  reconciler_.call([&] { reconciler_.enqueue(partition); });
  serve_queue();
  return this->partition(partition.name);
}

void Control::serve_queue() {
  if (!reconciler_.call([&] { return reconciler_.prune_queue(); })) return;
  const auto serve = [&](const std::vector<host::CardCensus>& survey, const std::string& mps_obstacle) {
    reconciler_.tend_all();
    return policy::serve_queue(reconciler_.roster().queue(), books(survey, mps_obstacle));
  };
  auto survey = machine_.survey();
  std::string mps_obstacle;
  // MPS is not started for partitions that would go on waiting anyway.
  if (!mps_.running() && std::ranges::any_of(reconciler_.call([&] { return serve(survey, ""); }), needs_mps)) {
    mps_obstacle = mps_.ensure();
    survey = machine_.survey();
  }
  reconciler_.call([&] { return reconciler_.start_admitted(serve(survey, mps_obstacle)); }).get();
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
