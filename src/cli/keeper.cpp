#include "cli/keeper.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "cli/connect.h"
#include "cli/exit_status.h"
#include "cli/output.h"
#include "cli/witness.h"
#include "host/partition_directory.h"
#include "launch/launch_spec.h"
#include "launch/preflight.h"

namespace tranche::cli {
namespace {

// Signals wait while the keeper does, so a stuck daemon gets little time. Detaching a client takes more than a query.
constexpr Duration kTimeToSignal = 5s;
constexpr Duration kTimeForNews = 3s;
constexpr Duration kTimeToEnter = 10s;

// What the command would have inherited, had there been no keeper.
struct Inheritance {
  sigset_t mask{};
  struct sigaction on_child {};
};

sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

// The keeper stays outside, since it outlives the cgroup and may start a daemon.
void enter(const client::Client& client, const std::string& partition) {
  try {
    client.enter(partition, kTimeToEnter);
  } catch (const Error& error) {
    tell(text("{} may have only Tranche's own cap, and not the driver's: {}", partition, error.what()));
  }
}

[[noreturn]] void become(const std::string& program, const std::vector<std::string>& arguments,
                         const Environment& environment, const Inheritance& inheritance) {
  sigaction(SIGCHLD, &inheritance.on_child, nullptr);
  sigprocmask(SIG_SETMASK, &inheritance.mask, nullptr);
  // The path has a slash, so this searches nothing. Unlike execve, it gives a script with no "#!" to the shell.
  execvpe(program.c_str(), CStrings(arguments).get(), CStrings(environment).get());
  const int cause = errno;
  tell(text("cannot run {}: {}", quote(program), errno_text(cause)));
  _exit(exit_status(cause == ENOENT ? Code::kNoCommand : Code::kNotExecutable, true));
}

// Collects every child that has ended, orphans included, and returns the command's status if it was among them.
std::optional<int> collect(pid_t command) {
  std::optional<int> result;
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (child == command) result = status;
  }
  return result;
}

}  // namespace

Keeper::Keeper(const Context& context, client::Client client, model::Partition partition, bool as_owner)
    : context_(context),
      client_(std::move(client)),
      partition_(std::move(partition)),
      spec_(client_.launch_spec(partition_.name)),
      keepers_(spec_.directory) {
  keepers_.sit(as_owner);
  if (variable(launch::kGuestLibraryVariable)) spec_.preload = launch::guest_library();
  launch::check_guest_library(spec_.preload);
  if (as_owner) return;
  for (const model::Event& event : client_.events(partition_.name)) last_event_ = event.id;
}

int Keeper::keep(const std::string& program, const std::function<void()>& on_start) {
  const Environment environment = launch::environment_for(spec_, current_environment(), context_.state);

  // Orphans then stay this process's descendants, which is how the daemon knows them for the partition's.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const sigset_t awaited =
      signal_set({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD, SIGPIPE, host::kNewsSignal});
  Inheritance inheritance;
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &inheritance.on_child);
  sigprocmask(SIG_BLOCK, &awaited, &inheritance.mask);

  const pid_t pid = fork();
  if (pid < 0) fail_errno("start", quote(program));
  if (pid == 0) {
    if (spec_.driver_limit) enter(client_, partition_.name);
    become(program, context_.command, environment, inheritance);
  }
  // Born after the command, it cannot have seen a signal that the command missed.
  const Witness witness(keepers_.descriptor());
  const ProcessId command = find_process(pid).value_or(Process{}).id;
  keepers_.announce(command);
  if (on_start) on_start();
  malloc_trim(0);  // here and below: a partition's events can take megabytes to read, and a keeper may last for months

  for (;;) {
    constexpr timespec kBetweenLooks{.tv_sec = 1, .tv_nsec = 0};
    const int signal = sigtimedwait(&awaited, nullptr, &kBetweenLooks);
    if (signal < 0) {
      revive_daemon();
    } else if (signal == SIGCHLD) {
      if (const auto status = collect(pid)) {
        prctl(PR_SET_CHILD_SUBREAPER, 0);  // a daemon that this process starts from here on must not be its child
        return *status;
      }
    } else if (signal == host::kNewsSignal) {
      pass_on_news();
      malloc_trim(0);
    } else if (signal != SIGPIPE && !(witness.saw(signal) && getpgid(pid) == getpgrp())) {
      forward(signal, command);
    }
  }
}

// Nobody else may be about to start a per-user daemon, and the command cannot go on without one.
void Keeper::revive_daemon() const {
  if (context_.state.is_anothers() || context_.state.is_the_systems()) return;
  try {
    if (!host::PartitionDirectory::needs_daemon(spec_.directory) || daemon_exists(context_.state)) return;
    prctl(PR_SET_CHILD_SUBREAPER, 0);  // or the daemon would count as one of the partition's processes
    connect(context_);
  } catch (const Error&) {
    // The next look tries again.
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void Keeper::forward(int signal, ProcessId command) const {
  if (partition_.status.under_mps() && !survives(command.pid, signal)) {
    try {
      return client_.signal(partition_.name, {command, signal}, kTimeToSignal);
    } catch (const Error&) {
      // With no daemon to detach it, or a stuck one, the command must still get its signal.
    }
  }
  send_signal(command, signal);
}

void Keeper::pass_on_news() {
  try {
    for (const model::Event& event : client_.events(partition_.name, last_event_, kTimeForNews)) {
      last_event_ = event.id;
      if (event.partition_uid != partition_.uid || event.severity != model::Severity::kWarning) continue;
      tell(text("{}: {}", partition_.name, event.message));
    }
  } catch (const Error&) {
    // The command does not depend on the daemon, and the events keep.
  }
}

std::string check_launch(const Context& context) {
  if (context.command.empty()) fail(Code::kInvalid, "no command was given; put it at the end, after --");
  std::string program = launch::check_command(context.command.front());
  if (variable(launch::kGuestLibraryVariable)) launch::check_guest_library(launch::guest_library());
  return program;
}

int end_like(int wait_status) {
  collect(0);
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // this process's core would replace the command's
  std::signal(signal, SIG_DFL);
  const sigset_t only = signal_set({signal});
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  return 128 + signal;  // the first process of a PID namespace cannot signal itself
}

}  // namespace tranche::cli
