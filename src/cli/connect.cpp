#include "cli/connect.h"

#include "base/error.h"
#include "base/spawn.h"
#include "cli/output.h"
#include "control/tenure.h"

namespace tranche::cli {
namespace {

constexpr Duration kTimeToStart = 60s;
constexpr Duration kTimeToRebind = 5s;

// Returns what the daemon said before it was ready or gave up, as one line.
std::string start_daemon(const Context& context, Purpose purpose) {
  std::vector<std::string> arguments{own_program(), "serve", "--on-demand"};
  if (purpose == Purpose::kShutdown) arguments.emplace_back("--for-shutdown");
  Pipe report;
  spawn_detached({arguments, launch::service_environment(context.state, context.driver)}, report.write_end);
  report.write_end = {};
  std::vector<std::string> lines = split(read_to_end(report.read_end, kTimeToStart).value_or(""), "\n");
  for (std::string& line : lines) {
    if (line.starts_with(kMessagePrefix)) line.erase(0, kMessagePrefix.size());
  }
  return join(lines, "; ");
}

model::Host await_daemon(const Context& context, const client::Client& client, Purpose purpose) {
  // Of many callers at once, one starts the daemon and the others wait here.
  const Fd turn = open_file(context.state.start_lock(), O_RDWR | O_CREAT);
  std::optional<model::Host> host;
  auto deaf_since = Clock::now();
  wait_until(kTimeToStart, [&] {
    const bool ours_to_start = try_lock(turn) && !daemon_exists(context.state);
    const std::string said = ours_to_start ? start_daemon(context, purpose) : "";
    host = client.host();
    if (ours_to_start && !host && !daemon_exists(context.state)) {
      fail(Code::kUnavailable, "{}",
           said.empty() ? "the daemon ended as it started; see " + context.state.log() : said);
    }
    const auto deaf = host ? std::nullopt : daemon_pid(context.state);
    if (!deaf) {
      deaf_since = Clock::now();
    } else if (Clock::now() - deaf_since > kTimeToRebind) {
      fail(Code::kUnavailable,
           "the daemon, process {0}, does not listen at {1}; end it with `kill -KILL {0}`, which harms no partition, "
           "and try again",
           *deaf, context.state.socket());
    }
    return host.has_value();
  });
  if (!host) fail(Code::kUnavailable, "the daemon is not ready after a minute; see {}", context.state.log());
  return *host;
}

// Such a daemon is somebody else's to start, and may be restarting.
model::Host await_shared_daemon(const StateDirectory& state, const client::Client& client) {
  std::optional<model::Host> host;
  wait_until(kTimeToRebind, [&] { return (host = client.host()).has_value(); });
  if (host) return *host;
  fail(Code::kUnavailable, "the shared daemon of {} is not running; have root start it{}, or set another {}",
       quote(state.root()), state.is_the_systems() ? " with `systemctl start tranche`" : "", kStateVariable);
}

}  // namespace

client::Client connect(const Context& context, Purpose purpose) {
  const StateDirectory& state = context.state;
  const bool shared = state.is_anothers() || (state.is_the_systems() && purpose != Purpose::kShutdown);
  if (!shared) state.prepare();
  client::Client client(state.socket());
  const auto running = client.host();
  const model::Host host = running  ? *running
                           : shared ? await_shared_daemon(state, client)
                                    : await_daemon(context, client, purpose);
  control::require_same_driver(context.state, {host.simulate}, context.driver);
  return client;
}

bool daemon_exists(const StateDirectory& state) {
  return exists(state.daemon_lock()) && locked_by_another(open_file(state.daemon_lock(), O_RDONLY));
}

std::optional<pid_t> daemon_pid(const StateDirectory& state) {
  if (!daemon_exists(state)) return std::nullopt;
  return parse_integer<pid_t>(trim(read_file(state.pid_file()).value_or("")));
}

}  // namespace tranche::cli
