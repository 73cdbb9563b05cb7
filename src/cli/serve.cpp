// tranche serve: the daemon.
#include <malloc.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <mutex>

#include "api/accounts.h"
#include "api/api.h"
#include "base/error.h"
#include "base/log.h"
#include "base/log_files.h"
#include "base/socket.h"
#include "cli/connect.h"
#include "cli/exit_status.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "cli/verbs.h"
#include "control/tenure.h"
#include "http/server.h"
#include "wire/directory.h"

namespace tranche::cli {
namespace {

// Before any thread starts. Returns the signals that end the daemon.
sigset_t prepare_process(const Context& context) {
  umask(0077);
  mallopt(M_ARENA_MAX, 2);   // requests come and go on many threads, and each arena keeps what it once held
  raise_descriptor_limit();  // a partition takes four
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

model::Config read_servable_config(const std::string& path) {
  model::Config config = model::read_config(path);
  try {
    api::require_servable(account_of(geteuid()), config.tenants);
  } catch (const Error& error) {
    fail(Code::kInvalid, "{}: {}", path, error.what());
  }
  if (config.mps_multi_user && geteuid() != 0) {
    fail(Code::kInvalid, "{}: mpsMultiUser: only a daemon of root's serves several accounts; remove it", path);
  }
  return config;
}

model::Config load_config(const StateDirectory& state, const ServeFlags& flags) {
  if (flags.config) return read_servable_config(*flags.config);
  const bool inherited = control::open_tenure(state) && exists(state.tenure_config());
  const std::string path = inherited ? state.tenure_config() : state.config();
  try {
    return exists(path) ? read_servable_config(path) : model::Config{};
  } catch (const Error&) {
    if (!flags.for_shutdown) throw;
    return {.tenants = {},
            .yaml = std::nullopt};  // with no tenants, it admits nothing past a quota that it cannot read
  }
}

std::optional<http::PortSettings> read_tcp_flags(const ServeFlags& flags) {
  if (!flags.listen) {
    if (!flags.tls_cert && !flags.tls_key && !flags.allow_plaintext) return std::nullopt;
    fail(Code::kInvalid, "--tls-cert, --tls-key and --allow-plaintext are for a TCP port; add --listen HOST:PORT");
  }
  if (flags.tls_cert.has_value() != flags.tls_key.has_value())
    fail(Code::kInvalid, "--tls-cert and --tls-key go together; give both");
  if (flags.tls_cert && flags.allow_plaintext)
    fail(Code::kInvalid, "a port with TLS speaks nothing else; drop --allow-plaintext");
  if (flags.tls_cert == "" || flags.tls_key == "") fail(Code::kInvalid, "--tls-cert and --tls-key each need a file");
  http::PortSettings settings{.allow_plaintext = flags.allow_plaintext};
  read_flag("--listen", flags.listen, settings.place, http::parse_host_port);
  read_flag("--tls-cert", flags.tls_cert, settings.certificate, absolute_path);
  read_flag("--tls-key", flags.tls_key, settings.key, absolute_path);
  return settings;
}

// This also lets go of the pipe to whoever started the daemon, which tells them that it is ready.
void write_to_log(const StateDirectory& state) {
  const Fd log = open_log(state.log());
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
}

// Keeps the files that one thread removes on its way out from being put back by another.
std::mutex presence_mutex;

// Makes whichever are missing of the files that clients find the daemon by. Cleaners of /var/tmp delete them.
void be_present(const StateDirectory& state, Fd& lock, http::Server& server) {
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
  if (exists(state.socket())) return;
  // The directory decides who reaches it, and the API whom it answers.
  server.serve(bind_open_socket(state.socket()));
}

void repeat_until(const sigset_t& ending, const std::function<void()>& chore) {
  constexpr timespec kInterval{.tv_sec = 1, .tv_nsec = 0};
  for (std::string reported; sigtimedwait(&ending, nullptr, &kInterval) < 0;) {
    try {
      chore();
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
  const std::optional<http::PortSettings> tcp = read_tcp_flags(flags);
  if (variable(wire::kDirectoryVariable)) {
    fail(Code::kRefused, "this process is in a partition, and sees only its GPUs; start the daemon outside it");
  }
  const StateDirectory& state = context.state;
  model::Config config = load_config(state, flags);
  if (!config.cdi_directory) config.cdi_directory = state.is_the_systems() ? "/var/run/cdi" : state.root() + "/cdi";
  state.prepare();
  Fd lock = open_file(state.daemon_lock(), O_RDWR | O_CREAT);
  // A daemon that has just been killed holds it until its last thread has gone.
  if (!wait_until(500ms, [&] { return try_lock(lock); })) {
    const std::optional<pid_t> pid = daemon_pid(state);
    fail(Code::kRefused, "a daemon already serves {}; stop it with {}`tranche shutdown`, or set another {}",
         quote(state.root()), pid ? text("`kill {}`, which harms no partition, or with ", *pid) : "", kStateVariable);
  }
  unlink(state.pid_file().c_str());  // a killed daemon leaves both behind
  unlink(state.socket().c_str());
  const auto in_use = control::open_tenure(state);
  if (in_use) control::require_same_driver(state, *in_use, context.driver);

  const sigset_t ending = prepare_process(context);
  // Before anything is taken over, so that a port that cannot be had changes nothing. A daemon that a verb starts keeps
  // the last one's port, and goes on without it for as long as it must.
  api::GatewayProcess gateway_process(state, launch::service_environment(state, context.driver), config.gateway,
                                      in_use.has_value());
  if (!in_use || !flags.on_demand || tcp) {
    gateway_process.serve(tcp);
  } else if (!flags.for_shutdown) {
    gateway_process.renew();
  }
  const std::optional<http::PortSettings> port = gateway_process.port();

  context.driver.prepare(state);
  control::Machine machine(state, context.driver);
  control::Control control(machine, config);
  api::GatewayKeeper gateway(state, gateway_process, control);
  std::optional<api::Api> made;  // out here, like the others that threads use, so that a failure destroys none
  try {
    control.take_over();
    api::Api& api = made.emplace(control, machine, gateway, [&] {
      gateway.end();
      leave(state, 0);
    });
    // A verb that happens to start a daemon without its --config has not deleted the tenants in that file.
    if (!flags.on_demand || !config.yaml.value_or("").empty()) api.forget_vanished_tenants();
    gateway.begin(api);
    const auto server = http::Server::make(api, api::kSocketLimits);
    be_present(state, lock, *server);
    if (flags.on_demand) write_to_log(state);
    log_line(text("serving {} {}GPUs at {}", machine.gpus().size(), context.driver.simulate ? "simulated " : "",
                  state.socket()));
    if (port) log_line(text("listening at {}", port->url()));

    repeat_until(ending, [&] {
      be_present(state, lock, *server);
      rotate_logs(state);
    });
    api.flush_history();
    if (control.partitions().empty()) {
      control.shut_down();
      gateway.end();
    } else {
      log_line("leaving the partitions running for the next daemon; `tranche shutdown` ends them");
      control.store().flush();
    }
    leave(state, 0);
  } catch (const std::exception& error) {
    tell(error.what());
    leave(state, exit_status(error, false));
  }
}

}  // namespace tranche::cli
