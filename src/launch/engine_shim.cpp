#include "launch/engine_shim.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/account.h"
#include "base/error.h"
#include "launch/cgroup.h"
#include "launch/engine_log.h"
#include "launch/engine_run.h"
#include "launch/env_file.h"
#include "launch/launch_spec.h"
#include "launch/preflight.h"

namespace tranche::launch {
namespace {

std::string with_port(std::string value, const std::string& port) {
  for (std::size_t at = 0; (at = value.find(model::kPortPlaceholder, at)) != std::string::npos;) {
    value.replace(at, model::kPortPlaceholder.size(), port);
  }
  return value;
}

// Whatever the manifest names is opened only as its account.
[[noreturn]] void become_engine(const model::Partition& order, const model::LaunchSpec& spec,
                                const StateDirectory& state) {
  const model::EngineSpec& engine = order.spec.engine.value();
  const std::string port = std::to_string(order.status.engine.value().port.value());
  const Account account = find_account(order.account);
  become(account);
  umask(0022);
  const std::string directory = engine.working_directory.value_or(account.home);
  if (chdir(directory.c_str()) != 0 && engine.working_directory) fail_errno("enter its workingDir", quote(directory));

  Environment environment = current_environment();
  environment.insert({{"HOME", account.home}, {"USER", account.name}, {"LOGNAME", account.name}});
  for (const Environment& own : {engine.env_file ? read_env_file(*engine.env_file) : Environment{}, engine.env}) {
    for (const auto& [name, value] : own) environment[name] = with_port(value, port);
  }
  environment[model::kPortVariable] = port;
  environment[model::kEngineVariable] = order.uid;
  environment = environment_for(spec, std::move(environment), state);

  std::vector<std::string> arguments;
  for (const std::string& argument : engine.command) arguments.push_back(with_port(argument, port));
  if (environment.contains("PATH")) setenv("PATH", environment["PATH"].c_str(), 1);
  check_guest_library(spec.preload);
  const std::string program = check_command(arguments.front());
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvpe(program.c_str(), CStrings(arguments).get(), CStrings(environment).get());
  fail_errno("run", quote(arguments.front()));
}

Ending ending_of(int status) {
  if (WIFSIGNALED(status)) return {Ending::Kind::kFailure, text("was ended by signal {}", WTERMSIG(status))};
  return {status == 0 ? Ending::Kind::kClean : Ending::Kind::kFailure,
          text("exited with status {}", WEXITSTATUS(status))};
}

class Shim {
 public:
  Shim(const StateDirectory& state, const std::string& uid)
      : state_(state), run_(state.partition(uid)), log_(state.log_of(uid)) {}

  void run(const std::function<void(ProcessId)>& started) {
    try {
      start(started);
    } catch (const std::exception& error) {
      if (main_ > 0) kill(main_, SIGKILL);
      main_ = 0;
      report({Ending::Kind::kFailure, text("could not start: {}", error.what())});
    }
    output_.write_end = {};
    fcntl(output_.read_end.get(), F_SETFL, O_NONBLOCK);
    follow();
  }

 private:
  void start(const std::function<void(ProcessId)>& started) {
    const model::Partition order = run_.order().value();
    const model::LaunchSpec spec = run_.launch_spec();
    log_.note(text("starting, with the port {}", order.status.engine.value().port.value()));
    const bool confined = order.spec.trust != model::Trust::kTrusted;
    std::optional<Cgroup> cgroup;  // the daemon has made it, and removes it
    if (confined || spec.driver_limit) cgroup = Cgroup::for_partition(order.uid, getpid());
    if (confined) cgroup->confine_to(spec.devices);
    Pipe failure;
    main_ = fork();
    if (main_ < 0) fail_errno("start", "a process");
    if (main_ == 0) {
      try {
        setsid();
        if (cgroup) cgroup->admit(getpid());
        if (confined) prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);  // or a setuid program could take it out again
        dup2(open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO);
        for (const int standard : {STDOUT_FILENO, STDERR_FILENO}) dup2(output_.write_end.get(), standard);
        become_engine(order, spec, state_);
      } catch (const std::exception& error) {
        _exit(write(failure.write_end.get(), error.what(), std::strlen(error.what())) < 0 ? 126 : 127);
      }
    }
    failure.write_end = {};
    const ProcessId main = find_process(main_).value_or(Process{}).id;
    run_.record({this_process(), main});
    started(main);
    const std::string cause = read_file(failure.read_end, 4096).value_or("");
    if (!cause.empty()) fail(Code::kRefused, "{}", cause);
  }

  void follow() {
    sigset_t awaited;
    sigemptyset(&awaited);
    for (const int signal : {SIGCHLD, kDrainSignal}) sigaddset(&awaited, signal);
    const Fd signals(signalfd(-1, &awaited, SFD_NONBLOCK));
    for (bool draining = false; collect(); copy_output()) {
      std::array<pollfd, 2> sources{{{output_.read_end.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
      poll(sources.data(), sources.size(), signals ? -1 : 100);
      for (signalfd_siginfo signal{}; read(signals.get(), &signal, sizeof signal) > 0;) {
        if (signal.ssi_signo == kDrainSignal && main_ > 0 && !std::exchange(draining, true)) kill(main_, SIGTERM);
      }
    }
    copy_output();
  }

  // Says whether any descendant is left.
  bool collect() {
    int status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
      if (child != main_) continue;
      copy_output();
      report(ending_of(status));
      main_ = 0;
    }
    return child == 0;
  }

  // At most what a pipe can hold, so that a flood hides no exit.
  void copy_output() {
    std::array<char, 65536> buffer;
    for (int pieces = 0; pieces < 16 && output_.read_end; ++pieces) {
      const ssize_t count = read(output_.read_end.get(), buffer.data(), buffer.size());
      if (count == 0) output_.read_end = {};
      if (count <= 0) return;
      log_.write({buffer.data(), static_cast<std::size_t>(count)});
    }
  }

  void report(const Ending& ending) {
    log_.note("the engine " + ending.how);
    run_.record_exit(ending);
  }

  const StateDirectory& state_;
  EngineRun run_;
  LogWriter log_;
  Pipe output_;
  pid_t main_ = 0;
};

}  // namespace

void run_engine_shim(const StateDirectory& state, const std::string& uid,
                     const std::function<void(ProcessId)>& started) {
  // It ends only after its engine, whose output would otherwise have nowhere to go.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Shim(state, uid).run(started);
}

}  // namespace tranche::launch
