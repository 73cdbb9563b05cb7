#include "http/loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace tranche::http {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;

struct Loop::Core {
  asio::io_context context{1};
  asio::executor_work_guard<Executor> even_if_idle{context.get_executor()};
};

Loop::Loop() : core_(std::make_unique<Core>()) {}
Loop::~Loop() = default;

void Loop::run() {
  core_->context.run();
  core_->context.restart();
}

void Loop::stop() { core_->context.stop(); }
void Loop::post(Task task) { asio::post(core_->context, std::move(task)); }

// Each wait shares it, so that a callback outlasts the destruction of its owner.
struct Timer::Core {
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  Loop::Task on_time;
  std::uint64_t setting = 0;  // Asio cannot cancel a wait that has ended and is yet to be delivered
};

Timer::Timer(Loop& loop, Loop::Task on_time)
    : core_(std::make_shared<Core>(Core{decltype(Core::timer)(loop.core_->context), std::move(on_time)})) {}

// NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail
Timer::~Timer() { cancel(); }

void Timer::set(Clock::time_point time) {
  core_->timer.expires_at(time);
  core_->timer.async_wait([core = core_, setting = ++core_->setting](const boost::system::error_code&) {
    if (core->setting == setting) core->on_time();
  });
}

void Timer::cancel() {
  ++core_->setting;
  core_->timer.cancel();
}

struct Watch::Core {
  struct Side {
    Loop::Task on_ready;
    bool awaited = false;
  };

  static void await(const std::shared_ptr<Core>& core, Side& side, asio::posix::descriptor_base::wait_type type) {
    if (std::exchange(side.awaited, true)) return;
    core->descriptor.async_wait(type, [core, &side](const boost::system::error_code&) {
      side.awaited = false;
      if (core->descriptor.is_open()) side.on_ready();
    });
  }

  asio::posix::basic_stream_descriptor<Executor> descriptor;
  Side reading;
  Side writing;
};

Watch::Watch(Loop& loop, Fd descriptor, Loop::Task on_readable, Loop::Task on_writable)
    : core_(std::make_shared<Core>(Core{decltype(Core::descriptor)(loop.core_->context, descriptor.get()),
                                        {std::move(on_readable)},
                                        {std::move(on_writable)}})) {
  fcntl(descriptor.release(), F_SETFL, O_NONBLOCK);
}

Watch::~Watch() {
  boost::system::error_code ignored;
  core_->descriptor.close(ignored);  // NOLINT(bugprone-unused-return-value): it is `ignored` again
}

int Watch::descriptor() const { return core_->descriptor.native_handle(); }
void Watch::await_readable() { Core::await(core_, core_->reading, asio::posix::descriptor_base::wait_read); }
void Watch::await_writable() { Core::await(core_, core_->writing, asio::posix::descriptor_base::wait_write); }

}  // namespace tranche::http
