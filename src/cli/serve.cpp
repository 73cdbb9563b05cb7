// tranche serve: the daemon.
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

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
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t ending;
  sigemptyset(&ending);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&ending, signal);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  return ending;
}

model::Config load_config(const StateDirectory& state, const Flag& path) {
  if (path || exists(state.config())) return model::read_config(path.value_or(state.config()));
  return {};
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

// Nothing is unwound: a daemon that can be killed at any instruction needs no second way to stop.
[[noreturn]] void leave(const StateDirectory& state, int status) {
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
  const model::Config config = load_config(state, flags.config);
  state.prepare();
  const Fd lock = open_file(state.daemon_lock(), O_RDWR | O_CREAT);
  if (!try_lock(lock)) {
    fail(Code::kRefused, "a daemon already serves {}; stop it with `tranche shutdown`, or set another {}",
         quote(state.root()), kStateVariable);
  }
  if (const auto in_use = control::open_tenure(state)) control::require_same_driver(state, *in_use, context.driver);

  const sigset_t ending = prepare_process(context);
  control::Machine machine(state, context.driver);
  control::Control control(machine, config);
  api::Api api(control, machine, [&] { leave(state, 0); });
  try {
    replace_file(state.pid_file(), text("{}\n", getpid()));
    http::serve_in_background(bind_socket(state.socket(), SOCK_STREAM), api);
    if (flags.on_demand) write_to_log(state);
    log_line(text("serving {} {}GPUs at {}", machine.gpus().size(), context.driver.simulate ? "simulated " : "",
                  state.socket()));

    int signal = 0;
    sigwait(&ending, &signal);
    if (control.partitions().empty()) {
      control.shut_down();
    } else {
      log_line("leaving the partitions running for the next daemon; `tranche shutdown` ends them");
    }
    leave(state, 0);
  } catch (const Error& error) {
    tell(error.what());
    leave(state, exit_status(error.code(), false));
  }
}

}  // namespace tranche::cli
