#include "launch/shim.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "base/process_file.h"
#include "launch/nursery.h"

namespace tranche::launch {
namespace {

Fd start_here(const Command& shim) {
  Pipe report;
  spawn_shim(shim, report.write_end);
  return std::move(report.read_end);
}

}  // namespace

void Shim::start(const Command& command) const {
  make_directory(directory_);
  Command shim{{directory_, "--"}, command.environment};
  shim.arguments.insert(shim.arguments.end(), command.arguments.begin(), command.arguments.end());
  // The shim lets go of its output once it has named its child. Whatever it says before then is a failure.
  const Fd report = variable(kNurseryVariable) ? order_from_nursery(StateDirectory(), shim) : start_here(shim);
  const std::string failure = read_to_end(report, 30s).value_or("its shim does not answer");
  if (!failure.empty()) fail(Code::kUnavailable, "{}", trim(failure));
}

std::optional<ProcessId> Shim::child() const {
  const auto fields = split(read_file(directory_ + "/child").value_or(""), " \n");
  if (fields.size() != 2) return std::nullopt;
  const ProcessId id{parse_integer<pid_t>(fields[0]).value_or(0), parse_integer<std::uint64_t>(fields[1]).value_or(0)};
  return alive(id) ? std::optional(id) : std::nullopt;
}

void Shim::run(const std::vector<std::string>& arguments) const {
  const Fd lock = open_file(directory_ + "/shim.lock", O_RDWR | O_CREAT);
  // The last shim may still be recording its child's exit.
  if (!wait_until(2s, [&] { return try_lock(lock); })) fail(Code::kRefused, "another shim runs in {}", directory_);

  const Fd output = open_log(log());
  const pid_t pid = spawn({arguments, current_environment()}, output);
  try {
    if (const auto process = find_process(pid))
      write_process_file(directory_ + "/child", text("{} {}\n", pid, process->id.start_ticks));
  } catch (const Error&) {
    kill(pid, SIGKILL);
    wait_for(pid);
    throw;
  }
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);

  const int status = wait_for(pid);
  log_line(WIFSIGNALED(status) ? text("{} was ended by signal {}", arguments[0], WTERMSIG(status))
                               : text("{} exited with status {}", arguments[0], WEXITSTATUS(status)));
}

}  // namespace tranche::launch
