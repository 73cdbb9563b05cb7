#include "control/mps_service.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "device/probe.h"
#include "host/members.h"

namespace tranche::control {
namespace {

// An attempt can take seconds, which not every `run` on a host without MPS should pay.
constexpr Duration kRetryAfter = 60s;

}  // namespace

MpsService::MpsService(const Machine& machine)
    : machine_(machine), shim_(machine.state().mps()), pipes_(machine.state().plain() + "/mps-pipes") {}

std::string MpsService::ensure() {
  const std::lock_guard lock(mutex_);
  if (running()) return {};
  if (Clock::now() < next_attempt_) return obstacle_;
  try {
    start();
    return {};
  } catch (const Error& error) {
    obstacle_ = error.what();
    next_attempt_ = Clock::now() + kRetryAfter;
    quit();
    return obstacle_;
  }
}

std::string MpsService::check() {
  if (!running()) return ensure();
  try {
    const std::lock_guard lock(mutex_);
    try_a_client();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

void MpsService::detach(const std::vector<pid_t>& clients) const {
  try {
    control().terminate_clients(clients);
  } catch (const Error& error) {
    log_line(text("cannot detach MPS clients: {}", error.what()));
  }
}

void MpsService::stop() {
  const std::lock_guard lock(mutex_);
  obstacle_ = "the daemon is shutting down";
  next_attempt_ = Clock::time_point::max();
  quit();
  end_services();
  remove_tree(pipes_);
}

device::MpsControl MpsService::control() const {
  const auto directory = machine_.driver().directory();
  const auto program = directory ? text("{}/{}", *directory, device::kMpsProgram) : find_on_path(device::kMpsProgram);
  if (!program) fail(Code::kUnavailable, "{} is not on the daemon's PATH", device::kMpsProgram);
  Command command = machine_.service({absolute_path(*program)}, pipes_);
  command.environment["CUDA_MPS_LOG_DIRECTORY"] = machine_.state().mps();
  return device::MpsControl(std::move(command));
}

void MpsService::start() const {
  const device::MpsControl mps = control();
  make_directory(pipes_);
  for (const std::string& stale : list_directory(pipes_)) remove_tree(pipes_ + "/" + stale);
  shim_.start(mps.daemon());
  if (!wait_until(10s, [&] { return !running() || mps.servers(); }) || !running()) {
    fail(Code::kUnavailable, "its control daemon does not start (see {})", shim_.log());
  }
  try_a_client();
}

// A client that MPS cannot serve runs without it and says nothing, so only a real one proves that it works.
void MpsService::try_a_client() const {
  const auto attached = device::probe(machine_.service({own_program(), "probe"}, pipes_)).under_mps;
  if (attached ? !*attached : control().servers().value_or(std::vector<pid_t>{}).empty()) {
    fail(Code::kUnavailable, "its server does not take clients (see the logs in {})", machine_.state().mps());
  }
}

void MpsService::quit() const {
  const auto daemon = shim_.child();
  if (!daemon) return;
  try {
    control().quit();
  } catch (const Error& error) {
    log_line(error.what());
  }
  if (!wait_until(10s, [&] { return !alive(*daemon); })) send_signal(*daemon, SIGKILL);
}

// The shim ends with its child, but a server whose control daemon died stays until it is told.
void MpsService::end_services() const {
  std::vector<ProcessId> services;
  for (const Process& process : all_processes()) {
    if (process.id.pid != getpid() && host::is_service(process.id.pid, machine_.state().root()) &&
        process_variable(process.id.pid, device::kMpsPipeVariable) == pipes_) {
      services.push_back(process.id);
    }
  }
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const ProcessId service : services) send_signal(service, signal);
    if (wait_until(5s, [&] { return std::ranges::none_of(services, alive); })) return;
  }
}

}  // namespace tranche::control
