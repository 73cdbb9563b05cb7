#include "api/gateway_process.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/account.h"
#include "base/log.h"
#include "base/process_file.h"
#include "base/spawn.h"
#include "model/codec.h"

namespace tranche::api {
namespace {

constexpr Duration kTimeToStart = 30s;  // it may wait for a name server, and for a directory service
constexpr Duration kTimeToYield = 2s;

std::string port_file(const StateDirectory& state) { return state.root() + "/listen.json"; }
std::string process_file(const StateDirectory& state) { return state.gateway() + "/processes"; }

std::optional<ProcessId> process_in(const std::vector<std::string>& words) {
  if (words.size() < 4) return std::nullopt;
  const auto pid = parse_integer<pid_t>(words[1]);
  const auto ticks = parse_integer<std::uint64_t>(words[2]);
  return pid && ticks ? std::optional(ProcessId{*pid, *ticks}) : std::nullopt;
}

bool can_take(const http::HostPort& place) {
  try {
    std::uint16_t port = place.port;
    return !http::listen_tcp(http::resolve(place.host), port).empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

GatewayProcess::GatewayProcess(const StateDirectory& state, Environment environment, model::GatewaySettings settings,
                               bool inherit)
    : state_(state), environment_(std::move(environment)), settings_(std::move(settings)) {
  for (const std::string& line : split(inherit ? read_file(process_file(state)).value_or("") : "", "\n")) {
    const std::vector<std::string> words = split(line, " ");
    const auto process = process_in(words);
    if (!process || !alive(*process)) continue;
    if (words[0] == "current") {
      current_ = process;
      fingerprint_ = words[3];
    } else {
      retired_.push_back(*process);
    }
  }
}

void GatewayProcess::recall() {
  const auto json = read_file(port_file(state_));
  try {
    if (json) port_ = http::read_port_settings(model::Document::from_json(*json, port_file(state_)).root());
  } catch (const Error& error) {
    log_line(text("the last daemon's TCP port is forgotten: {}", error.what()));
  }
}

void GatewayProcess::renew() {
  recall();
  if (!running() || !port_) return;
  try {
    move_to(port_);
  } catch (const Error& error) {
    log_line(text("the gateway is out of date, and cannot be replaced: {}", error.what()));
  }
}

void GatewayProcess::serve(const std::optional<http::PortSettings>& port) {
  if (running()) recall();
  move_to(port);
}

void GatewayProcess::move_to(const std::optional<http::PortSettings>& port) {
  if (!port) {
    retire();
    port_.reset();
    return remember();
  }
  const bool same_port = running() && port_ && (port->place.port == 0 || port->place.port == port_->place.port);
  if (same_port && fingerprint_of(*port) == fingerprint_) return;

  http::PortSettings trial = *port;
  if (same_port) trial.place.port = 0;
  http::Port{trial}.take_listeners();
  if (geteuid() == 0) find_account(settings_.account);
  retire();
  port_ = port;
  start();
}

void GatewayProcess::start() {
  make_directory(state_.gateway_reach());
  set_mode(state_.gateway_reach(), 0711);
  Pipe tether;
  Pipe report;
  spawn_detached({{own_program(), "gateway", order_for(*port_)}, environment_}, tether.read_end, report.write_end);
  report.write_end = {};
  const std::string said(trim(read_to_end(report.read_end, kTimeToStart).value_or("it did not start in time")));
  const std::string last_line = said.substr(said.rfind('\n') + 1);
  const std::vector<std::string> words = split(last_line, " ");
  const auto process = last_line.starts_with("ready ") ? process_in(words) : std::nullopt;
  if (!process)
    fail(Code::kRefused, "the gateway cannot start: {}", said.substr(said.starts_with("tranche: ") ? 9 : 0));
  port_->place.port = parse_integer<std::uint16_t>(words[3]).value_or(0);
  current_ = process;
  fingerprint_ = fingerprint_of(*port_);
  try {
    remember();
  } catch (const Error&) {
    kill();
    current_.reset();
    throw;
  }
  tether_ = std::move(tether.write_end);
}

void GatewayProcess::kill() const {
  if (current_) send_signal(*current_, SIGKILL);
}

void GatewayProcess::retire() {
  if (!running()) return;
  send_signal(*current_, SIGTERM);
  if (port_ && !wait_until(kTimeToYield, [&] { return !running() || can_take(port_->place); })) {
    kill();
    wait_until(kTimeToYield, [&] { return !running(); });
  }
  retired_.push_back(*std::exchange(current_, std::nullopt));
  remember();
}

void GatewayProcess::end_all() {
  if (current_) retired_.push_back(*std::exchange(current_, std::nullopt));
  port_.reset();
  for (const int signal : {SIGINT, SIGKILL}) {
    for (const ProcessId process : retired_) send_signal(process, signal);
    wait_until(kTimeToYield, [&] { return std::ranges::none_of(retired_, alive); });
  }
  remove_tree(port_file(state_));
  remove_tree(state_.gateway());
}

std::string GatewayProcess::order_for(const http::PortSettings& port) const {
  return text(R"({{"port":{},"gateway":{}}})", http::encode_port_settings(port), model::encode(settings_));
}

// All that a new gateway would read as it starts, its own program included.
std::string GatewayProcess::fingerprint_of(http::PortSettings port) const {
  port.place.port = 0;
  std::string facts = order_for(port);
  for (const std::string& path : {own_program(), port.certificate.value_or(""), port.key.value_or("")}) {
    if (struct stat file{}; stat(path.c_str(), &file) == 0) {
      facts += text(" {} {} {} {}", file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    }
  }
  return digest(facts);
}

void GatewayProcess::remember() const {
  port_ ? write_process_file(port_file(state_), http::encode_port_settings(*port_) + "\n")
        : remove_tree(port_file(state_));
  std::string lines = current_ ? text("current {} {} {}\n", current_->pid, current_->start_ticks, fingerprint_) : "";
  for (const ProcessId process : retired_) {
    if (alive(process)) lines += text("retired {} {} -\n", process.pid, process.start_ticks);
  }
  lines.empty() ? remove_tree(process_file(state_)) : write_process_file(process_file(state_), lines);
}

}  // namespace tranche::api
