#include "device/mps_control.h"

#include "base/error.h"
#include "base/log.h"

namespace tranche::device {

Command MpsControl::daemon() const {
  Command command = control_;
  command.arguments.emplace_back("-f");
  return command;
}

std::optional<std::vector<pid_t>> MpsControl::servers() const {
  const auto reply = ask("get_server_list");
  if (!reply) return std::nullopt;
  std::vector<pid_t> pids;
  for (const std::string& line : split(*reply, "\n")) {
    if (const auto pid = parse_integer<pid_t>(trim(line))) pids.push_back(*pid);
  }
  return pids;
}

void MpsControl::terminate_clients(const std::vector<pid_t>& clients) const {
  for (const pid_t server : servers().value_or(std::vector<pid_t>{})) {
    for (const pid_t client : clients) {
      const std::string request = text("terminate_client {} {}", server, client);
      log_line(text("MPS: {}: {}", request, quote(trim(ask(request).value_or("no answer")))));
    }
  }
}

void MpsControl::quit() const { ask("quit"); }

std::optional<std::string> MpsControl::ask(const std::string& request) const {
  try {
    Captured reply = capture(control_, request + "\n", 10s);
    if (reply.succeeded) return std::move(reply.output);
  } catch (const Error& error) {
    log_line(error.what());
  }
  return std::nullopt;
}

}  // namespace tranche::device
