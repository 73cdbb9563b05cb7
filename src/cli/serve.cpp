// tranche serve: the daemon.
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <mutex>

#include "api/api.h"
#include "base/error.h"
#include "base/log.h"
#include "base/socket.h"
#include "cli/exit_status.h"
#include "cli/output.h"
#include "cli/verbs.h"
#include "control/tenure.h"
#include "wire/directory.h"

namespace tranche::cli {
namespace {

// Before any thread starts. Returns the signals that end the daemon.
sigset_t prepare_process(const Context& context) {
  umask(0077);
  mallopt(M_ARENA_MAX, 2);  // requests come and go on many threads, and each arena keeps what it once held
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;  // a partition takes four
    setrlimit(RLIMIT_NOFILE, &files);
  }
  for (const auto& [name, value] : context.driver.variables(context.state)) setenv(name.c_str(), value.c_str(), 1);

  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file sizes is then an error like a full disk
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t ending;
  sigemptyset(&ending);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&ending, signal);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  return ending;
}

model::Config load_config(const StateDirectory& state, const ServeFlags& flags) {
  if (flags.config) return model::read_config(*flags.config);
  const bool inherited = control::open_tenure(state) && exists(state.tenure_config());
  const std::string path = inherited ? state.tenure_config() : state.config();
  try {
    return exists(path) ? model::read_config(path) : model::Config{};
  } catch (const Error&) {
    if (!flags.for_shutdown) throw;
    return {.tenants = {},
            .yaml = std::nullopt};  // with no tenants, it admits nothing past a quota that it cannot read
  }
}

// This also lets go of the pipe to whoever started the daemon, which tells them that it is ready.
void write_to_log(const StateDirectory& state) {
  constexpr off_t kLargestBytes = 8 << 20;
  const std::string path = state.log();
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && status.st_size > kLargestBytes) {
    rename(path.c_str(), (path + ".1").c_str());
  }
  const Fd log = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
}

// Keeps the files that one thread removes on its way out from being put back by another.
std::mutex presence_mutex;

// Makes whichever are missing of the files that clients find the daemon by. Cleaners of /var/tmp delete them.
void be_present(const StateDirectory& state, Fd& lock, http::Service& service) {
  const std::lock_guard guard(presence_mutex);
  if (struct stat status{}; fstat(lock.get(), &status) == 0 && status.st_nlink == 0) {
    Fd fresh = open_file(state.daemon_lock(), O_RDWR | O_CREAT);
    if (!try_lock(fresh)) {
      log_line("leaving: this daemon's lock was deleted, and another has taken over");
      _exit(1);
    }
    lock = std::move(fresh);
  }
  if (!exists(state.pid_file())) replace_file(state.pid_file(), text("{}\n", getpid()));
  if (!exists(state.socket())) http::serve_in_background(bind_socket(state.socket(), SOCK_STREAM), service);
}

void stay_present_until(const sigset_t& ending, const StateDirectory& state, Fd& lock, http::Service& service) {
  constexpr timespec kInterval{.tv_sec = 1, .tv_nsec = 0};
  for (std::string reported; sigtimedwait(&ending, nullptr, &kInterval) < 0;) {
    try {
      be_present(state, lock, service);
    } catch (const Error& error) {
      if (std::exchange(reported, error.what()) != error.what()) log_line(reported);
    }
  }
}

// Nothing is unwound: a daemon that can be killed at any instruction needs no second way to stop.
[[noreturn]] void leave(const StateDirectory& state, int status) {
  const std::lock_guard guard(presence_mutex);
  unlink(state.socket().c_str());
  unlink(state.pid_file().c_str());
  _exit(status);
}

}  // namespace

void serve(const Context& context, const ServeFlags& flags) {
  if (flags.listen) fail(Code::kRefused, "--listen: this release serves only its Unix socket; drop the flag");
  if (variable(wire::kDirectoryVariable)) {
    fail(Code::kRefused, "this process is in a partition, and sees only its GPUs; start the daemon outside it");
  }
  const StateDirectory& state = context.state;
  const model::Config config = load_config(state, flags);
  state.prepare();
  Fd lock = open_file(state.daemon_lock(), O_RDWR | O_CREAT);
  if (!try_lock(lock)) {
    fail(Code::kRefused, "a daemon already serves {}; stop it with `tranche shutdown`, or set another {}",
         quote(state.root()), kStateVariable);
  }
  unlink(state.pid_file().c_str());  // a killed daemon leaves both behind
  unlink(state.socket().c_str());
  if (const auto in_use = control::open_tenure(state)) control::require_same_driver(state, *in_use, context.driver);

  const sigset_t ending = prepare_process(context);
  control::Machine machine(state, context.driver);
  control::Control control(machine, config);
  api::Api api(control, machine, [&] { leave(state, 0); });
  try {
    be_present(state, lock, api);
    if (flags.on_demand) write_to_log(state);
    log_line(text("serving {} {}GPUs at {}", machine.gpus().size(), context.driver.simulate ? "simulated " : "",
                  state.socket()));

    stay_present_until(ending, state, lock, api);
    if (control.partitions().empty()) {
      control.shut_down();
    } else {
      log_line("leaving the partitions running for the next daemon; `tranche shutdown` ends them");
      control.store().flush();
    }
    leave(state, 0);
  } catch (const Error& error) {
    tell(error.what());
    leave(state, exit_status(error.code(), false));
  }
}

}  // namespace tranche::cli
