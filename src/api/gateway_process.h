// Starts, adopts, replaces and ends the gateway's process, which outlives the daemon. It is for one thread at a time.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/process.h"
#include "base/state_directory.h"
#include "http/port.h"
#include "model/config.h"

namespace tranche::api {

class GatewayProcess {
 public:
  // With `inherit`, it knows the gateways that the last daemon left.
  GatewayProcess(const StateDirectory& state, Environment environment, model::GatewaySettings settings, bool inherit);

  // Keeps the running gateway if nothing about it would change. Otherwise that one gives up its port and finishes its
  // streams, unless the new port is seen not to work.
  void serve(const std::optional<http::PortSettings>& port);
  // Takes the last daemon's port as its own, and replaces a running gateway whose program or certificate has changed.
  // If it cannot, the port is kept.
  void renew();

  const std::optional<http::PortSettings>& port() const { return port_; }
  bool running() const { return current_ && alive(*current_); }
  bool retiring() const { return std::ranges::any_of(retired_, alive); }
  void start();
  void kill() const;
  void end_all();

 private:
  void recall();
  void move_to(const std::optional<http::PortSettings>& port);
  std::string order_for(const http::PortSettings& port) const;
  std::string fingerprint_of(http::PortSettings port) const;
  void retire();
  void remember() const;

  const StateDirectory& state_;
  const Environment environment_;
  const model::GatewaySettings settings_;
  std::optional<http::PortSettings> port_;
  std::optional<ProcessId> current_;
  std::string fingerprint_;
  std::vector<ProcessId> retired_;
  Fd tether_;  // a gateway without routes ends with it
};

}  // namespace tranche::api
