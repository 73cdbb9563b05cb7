#include "cli/witness.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/spawn.h"

namespace tranche::cli {
namespace {

// Under its parent's name, `pkill tranche` would reach the witness too, and pass for a signal to the group.
void take_own_name() {
  constexpr std::string_view kName = "(witness)";
  prctl(PR_SET_NAME, kName.data());
  const std::size_t size = read_file("/proc/self/cmdline").value_or("").size();
  if (size == 0) return;
  std::memset(program_invocation_name, 0, size);
  kName.copy(program_invocation_name, size - 1);
}

[[noreturn]] void testify(int line) {
  take_own_name();
  for (int signal = 0; read(line, &signal, sizeof signal) == sizeof signal;) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    // The sender may still be on its way through the group.
    const timespec patience{0, 20'000'000};
    const bool seen = sigtimedwait(&only, nullptr, &patience) == signal;
    send(line, &seen, sizeof seen, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

Witness::Witness(int private_fd) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("create", "a socket pair");
  line_ = Fd(ends[0]);
  const Fd far_end(ends[1]);
  pid_ = fork();
  if (pid_ < 0) fail_errno("start", "a process");
  if (pid_ > 0) return;
  close(private_fd);
  close(line_.get());
  testify(far_end.get());
}

Witness::~Witness() {
  // It would end by itself, but not while it is stopped. If it has ended, its PID may be another's by now.
  char byte = 0;
  if (recv(line_.get(), &byte, 1, MSG_DONTWAIT) == 0) return;
  kill(pid_, SIGKILL);
  wait_for(pid_);
}

bool Witness::saw(int signal) const {
  if (send(line_.get(), &signal, sizeof signal, MSG_NOSIGNAL) < 0) return false;
  kill(pid_, SIGCONT);
  bool seen = false;
  return read(line_.get(), &seen, sizeof seen) > 0 && seen;
}

}  // namespace tranche::cli
