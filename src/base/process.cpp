#include "base/process.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

#include "base/error.h"
#include "base/file.h"

namespace tranche {

std::optional<Process> find_process(pid_t pid) {
  // Positions in /proc/PID/stat, counted from the field after the name.
  constexpr std::size_t kState = 0, kParent = 1, kFlags = 6, kThreads = 17, kStart = 19;
  constexpr unsigned kExitingFlag = 0x4, kKernelFlag = 0x200000;  // PF_EXITING, PF_KTHREAD

  const std::string stat = read_file(text("/proc/{}/stat", pid)).value_or("");
  const std::size_t name_start = stat.find('(') + 1;
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(stat).substr(name_end + 1), " ");
  if (fields.size() <= kStart) return std::nullopt;
  // The first thread shows as a zombie while others still run.
  if (fields[kState] == "X" || (fields[kState] == "Z" && parse_integer<int>(fields[kThreads]) <= 1)) {
    return std::nullopt;
  }
  const unsigned flags = parse_integer<unsigned>(fields[kFlags]).value_or(0);
  return Process{.id = {pid, parse_integer<std::uint64_t>(fields[kStart]).value_or(0)},
                 .parent = parse_integer<pid_t>(fields[kParent]).value_or(0),
                 .name = stat.substr(name_start, name_end - name_start),
                 .of_the_kernel = (flags & kKernelFlag) != 0,
                 .exiting = (flags & kExitingFlag) != 0};
}

std::vector<Process> all_processes() {
  std::vector<Process> processes;
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = parse_integer<pid_t>(name);
    if (auto process = pid ? find_process(*pid) : std::nullopt) processes.push_back(std::move(*process));
  }
  return processes;
}

ProcessId this_process() {
  const auto self = find_process(getpid());
  if (!self) fail(Code::kUnavailable, "this process is missing from /proc; mount /proc for its PID namespace");
  return self->id;
}

std::uint64_t ticks_now() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const long per_second = sysconf(_SC_CLK_TCK);
  return now.tv_sec * per_second + now.tv_nsec * per_second / 1'000'000'000;
}

bool alive(ProcessId process) {
  errno = 0;
  if (const auto found = find_process(process.pid)) return found->id == process;
  // With no descriptor to read /proc by, the PID has to do. Callers clear away what they take for dead.
  return lacks_descriptors() && process.pid > 0 && (kill(process.pid, 0) == 0 || errno == EPERM);
}

bool known_childless(pid_t pid) { return read_file(text("/proc/{0}/task/{0}/children", pid)) == ""; }

std::optional<std::string> process_variable(pid_t pid, const std::string& name) {
  const std::string block = '\0' + read_file(text("/proc/{}/environ", pid), 4U << 20U).value_or("");
  const std::string key = '\0' + name + '=';
  const std::size_t at = block.find(key);
  if (at == std::string::npos) return std::nullopt;
  return block.c_str() + at + key.size();
}

std::optional<uid_t> owner_of(pid_t pid) {
  constexpr std::string_view kLabel = "\nUid:\t";
  const std::string status = read_file(text("/proc/{}/status", pid)).value_or("");
  const std::size_t label = status.find(kLabel);
  if (label == std::string::npos) return std::nullopt;
  const std::string_view uids = std::string_view(status).substr(label + kLabel.size());
  return parse_integer<uid_t>(uids.substr(0, uids.find('\t')));
}

bool survives(pid_t pid, int signal) {
  const std::string status = read_file(text("/proc/{}/status", pid)).value_or("");
  if (status.find("SigCgt:") == std::string::npos) return true;
  for (const std::string& line : split(status, "\n")) {
    if (!line.starts_with("SigCgt:") && !line.starts_with("SigIgn:")) continue;
    const auto mask = parse_integer<std::uint64_t>(trim(std::string_view(line).substr(line.find(':') + 1)), 16);
    if ((mask.value_or(0) >> (signal - 1) & 1U) != 0) return true;
  }
  return false;
}

void send_signal(ProcessId process, int signal) {
  // The descriptor pins the process, so it cannot be replaced between the check and the signal. Kernels before 5.3
  // and some sandboxes have only kill.
  const Fd pinned(static_cast<int>(syscall(SYS_pidfd_open, process.pid, 0)));
  // Not alive(), which may go by the PID alone.
  if (const auto found = find_process(process.pid); !found || found->id != process) return;
  if (pinned && (syscall(SYS_pidfd_send_signal, pinned.get(), signal, nullptr, 0) == 0 || errno == ESRCH)) return;
  kill(process.pid, signal);
}

void raise_descriptor_limit() {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

const std::string& own_program() {
  static const std::string path = [] {
    std::array<char, PATH_MAX> buffer{};
    if (readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) < 0) fail_errno("read", "/proc/self/exe");
    // An upgrade has replaced the file, and the new one is the program to start.
    constexpr std::string_view kUnlinked = " (deleted)";
    std::string found = buffer.data();
    if (found.ends_with(kUnlinked) && !exists(found)) found.resize(found.size() - kUnlinked.size());
    return found;
  }();
  return path;
}

}  // namespace tranche
