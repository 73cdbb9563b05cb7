#include "host/stopper.h"

#include <algorithm>
#include <csignal>
#include <optional>
#include <thread>

namespace tranche::host {
namespace {

constexpr Duration kLongestHold = 15s;

bool ends_by_default(int signal) {
  constexpr int kHarmless[] = {SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
  return std::ranges::count(kHarmless, signal) == 0;
}

// A search that ran out of descriptors has not shown that nothing is left.
std::vector<ProcessId> find_surely(const Stopper::Find& find) {
  for (;; std::this_thread::sleep_for(100ms)) {
    const unsigned before = descriptor_shortages();
    std::vector<ProcessId> found = find();
    if (!found.empty() || descriptor_shortages() == before) return found;
  }
}

}  // namespace

std::vector<ProcessId> Stopper::of_the_owner(std::vector<ProcessId> processes) const {
  const uid_t owner = directory_->owner();
  if (owner == geteuid()) return processes;
  const std::vector<pid_t> attached = directory_->attached();  // which only a process itself can bring about
  std::erase_if(processes, [&](ProcessId process) {
    return owner_of(process.pid) != owner && std::ranges::count(attached, process.pid) == 0;
  });
  return processes;
}

void Stopper::signal(const std::vector<ProcessId>& named, int signal) const {
  const std::vector<ProcessId> processes = of_the_owner(named);
  std::vector<pid_t> doomed;
  if (detach_ && ends_by_default(signal)) {
    for (const pid_t client : directory_->attached()) {
      if (std::ranges::count(processes, client, &ProcessId::pid) > 0 && !survives(client, signal)) {
        doomed.push_back(client);
      }
    }
  }
  // The hold keeps a client from starting more work, and from meeting errors and exiting before its signal comes.
  std::optional<PartitionDirectory::Hold> hold;
  if (!doomed.empty()) {
    hold.emplace(*directory_, kLongestHold);
    detach_(doomed);
  }
  for (const ProcessId process : processes) send_signal(process, signal);
}

void Stopper::stop(const Find& find, Duration grace) const {
  const auto deadline = Clock::now() + grace;
  // Processes born meanwhile are left until their elders have gone, since a handler may have started them to save.
  for (bool first = true;; first = false) {
    const std::vector<ProcessId> processes = find_surely([&] { return of_the_owner(find()); });
    if (processes.empty()) return;
    const bool politely = first || Clock::now() < deadline;
    // A stopped process can neither run its handler nor be detached.
    for (const ProcessId process : processes) send_signal(process, SIGCONT);
    signal(processes, politely ? SIGTERM : SIGKILL);
    wait_until(politely ? std::chrono::ceil<Duration>(deadline - Clock::now()) : 5s,
               [&] { return std::ranges::none_of(processes, alive); });
  }
}

}  // namespace tranche::host
