#include "sim/cuda/engine.h"

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <map>
#include <thread>

#include "sim/cuda/driver.h"

namespace tranche::sim {
namespace {

constexpr Nanos kReportPeriod = 5'000'000;
constexpr Nanos kPollPeriod = 200'000;

class Engine {
 public:
  OpPtr enqueue(Task task, const Ops& after) {
    auto op = std::make_shared<Op>(Op{.task = std::move(task), .start = now_ns()});
    for (const OpPtr& dependency : after) {
      if (finished(dependency)) continue;
      dependency->dependents.push_back(op);
      ++op->unfinished_dependencies;
    }
    ++unfinished_;
    if (op->unfinished_dependencies == 0 && !hand_over(op)) finish(op);
    publish();
    return op;
  }

  void wait_for(const Ops& ops) {
    std::unique_lock lock(driver().mutex, std::adopt_lock);
    progress_.wait(lock,
                   [&] { return std::all_of(ops.begin(), ops.end(), finished) || mps_verdict() != CUDA_SUCCESS; });
    lock.release();
    require_mps_service();
  }

 private:
  static bool doomed(const OpPtr& op) { return op->task.doomed && op->task.doomed(); }

  // Gives a ready operation to the thread that will finish it, unless it takes no time at all.
  bool hand_over(const OpPtr& op) {
    op->reported_until = op->start;
    op->end = op->start;
    if (doomed(op)) return false;
    op->end += op->task.duration;
    if (op->task.host_call) {
      spawn(callback_thread_started_, &Engine::run_host_calls);
      host_calls_.push_back(op);
      host_call_ready_.notify_one();
      return true;
    }
    if (!op->task.until && op->task.duration == 0) return false;
    spawn(device_thread_started_, &Engine::run_device);
    if (op->task.until) {
      polled_.push_back(op);
    } else {
      timed_.emplace(op->end, op);
    }
    device_work_ready_.notify_one();
    return true;
  }

  void finish(const OpPtr& first) {
    for (Ops ending{first}; !ending.empty();) {
      const OpPtr op = std::move(ending.back());
      ending.pop_back();
      try {
        if (op->task.effect) op->task.effect();
      } catch (const Failure& failure) {
        op->result = failure.code;
      }
      op->task = {};
      op->done = true;
      --unfinished_;
      for (const OpPtr& next : std::exchange(op->dependents, {})) {
        next->start = std::max(next->start, op->end);
        if (--next->unfinished_dependencies == 0 && !hand_over(next)) ending.push_back(next);
      }
    }
  }

  void publish() {
    if (driver().mps) driver().mps->page->work_in_flight = unfinished_ != 0;
  }

  static void report(Op& op, Nanos now) {
    const Nanos until = std::min(now, op.end);
    if (until <= op.reported_until) return;
    const Nanos from = std::exchange(op.reported_until, until);
    Activity& activity = machine().activity(op.task.gpu);
    if (op.task.uses_dram) activity.dram.add(from, until, until < op.end);
    if (op.task.sms != 0) activity.kernels.add(from, until, until < op.end);
    activity.sm_ns += (until - from) * op.task.sms;
  }

  void advance(Nanos now) {
    while (!timed_.empty() && timed_.begin()->first <= now) {
      const OpPtr op = timed_.extract(timed_.begin()).mapped();
      report(*op, now);
      finish(op);
    }
    for (auto entry = timed_.begin(); entry != timed_.end();) {
      report(*entry->second, now);
      if (doomed(entry->second)) {
        polled_.push_back(entry->second);
        entry = timed_.erase(entry);
      } else {
        ++entry;
      }
    }
    for (const OpPtr& op : std::exchange(polled_, {})) {
      if (doomed(op) || op->task.until()) {
        op->end = now;
        finish(op);
      } else {
        polled_.push_back(op);
      }
    }
  }

  void run_device() {
    std::unique_lock lock(driver().mutex);
    while (mps_verdict() == CUDA_SUCCESS) {
      advance(now_ns());
      publish();
      progress_.notify_all();
      if (timed_.empty() && polled_.empty()) {
        device_work_ready_.wait(lock);
        continue;
      }
      const Nanos now = now_ns();
      Nanos pause = polled_.empty() ? kReportPeriod : kPollPeriod;
      if (!timed_.empty()) pause = std::min(pause, std::max(timed_.begin()->first, now + 1) - now);
      device_work_ready_.wait_for(lock, std::chrono::nanoseconds(pause));
    }
    progress_.notify_all();
  }

  void run_host_calls() {
    this_thread().runs_host_functions = true;
    for (std::unique_lock lock(driver().mutex);;) {
      host_call_ready_.wait(lock, [&] { return !host_calls_.empty(); });
      const OpPtr op = std::move(host_calls_.front());
      host_calls_.pop_front();
      lock.unlock();
      op->task.host_call();
      lock.lock();
      op->end = now_ns();
      finish(op);
      publish();
      progress_.notify_all();
    }
  }

  // The thread inherits a full signal mask, so that the program's handlers run only on the program's threads.
  void spawn(bool& started, void (Engine::*run)()) {
    if (started) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread(run, this).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    started = true;
  }

  std::multimap<Nanos, OpPtr> timed_;
  Ops polled_;
  std::deque<OpPtr> host_calls_;
  size_t unfinished_ = 0;
  std::condition_variable device_work_ready_, host_call_ready_, progress_;
  bool device_thread_started_ = false, callback_thread_started_ = false;
};

}  // namespace

OpPtr enqueue(Task task, const Ops& after) { return immortal<Engine>().enqueue(std::move(task), after); }

void wait_for(const Ops& ops) { immortal<Engine>().wait_for(ops); }

}  // namespace tranche::sim
