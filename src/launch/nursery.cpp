#include "launch/nursery.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/socket.h"
#include "model/json_text.h"

namespace tranche::launch {
namespace {

constexpr Duration kTimeToOpen = 20s;  // its pod may start after the daemon's

std::string socket_of(const StateDirectory& state) { return state.root() + "/nursery.sock"; }

std::string encode_order(const Command& shim) {
  model::Members variables;
  for (const auto& [name, value] : shim.environment) variables.emplace_back(name, value);
  return model::object({{"arguments", model::array(shim.arguments)}, {"environment", model::object(variables)}}).text;
}

void fill_order(const Fd& connection) {
  const auto order = model::Document::from_json(read_to_end(connection, 5s).value_or(""), "the daemon's order");
  Command shim{order.root()["arguments"].strings()};
  for (const auto& [name, value] : order.root()["environment"].entries()) shim.environment[name] = value.string();
  spawn_shim(shim, connection);
}

}  // namespace

void spawn_shim(Command shim, const Fd& complaints) {
  shim.arguments.insert(shim.arguments.begin(), {own_program(), "shim"});
  spawn_detached(shim, complaints);
}

Fd order_from_nursery(const StateDirectory& state, const Command& shim) {
  Fd socket;
  if (!wait_until(kTimeToOpen, [&] { return static_cast<bool>(socket = connect_socket(socket_of(state))); }))
    fail(Code::kUnavailable, "its pod is not running on this node; check the DaemonSet of MPS");
  if (!send_all(socket, encode_order(shim)) || shutdown(socket.get(), SHUT_WR) != 0)
    fail_errno("write to", socket_of(state));
  return socket;
}

void run_nursery(const StateDirectory& state) {
  umask(0077);
  state.prepare();
  const Fd listener = bind_socket(socket_of(state), SOCK_STREAM);
  if (listen(listener.get(), SOMAXCONN) != 0) fail_errno("listen on", socket_of(state));
  log_line("starting MPS daemons for " + state.root());
  for (;;) {
    const Fd connection(TEMP_FAILURE_RETRY(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    if (!connection) fail_errno("accept on", socket_of(state));
    try {
      fill_order(connection);
    } catch (const Error& error) {
      log_line(error.what());
      send_all(connection, error.what());
    }
  }
}

}  // namespace tranche::launch
