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
constexpr Duration kTimeToRecover = 20s;  // for a faulted server's clients to be stopped

constexpr std::string_view kScopeOfPools = "pools-";

}  // namespace

MpsService::MpsService(const Machine& machine, uid_t account, device::MpsUsers users, std::string scope,
                       std::vector<std::string> visible, std::optional<CardPools> pools)
    : machine_(machine),
      account_(account),
      users_(users),
      scope_(std::move(scope)),
      visible_(std::move(visible)),
      pools_(std::move(pools)),
      shim_(machine.state().mps()),
      pipes_(machine.state().plain() + "/mps-pipes"),
      logs_(machine.state().mps()) {
  if (account == machine.account().uid && scope_.empty()) return;
  logs_ = text("{}/{}{}{}", logs_, account, scope_.empty() ? "" : "_", scope_);
  shim_ = launch::Shim(logs_);
  listing_ = logs_ + "/pools";
  // A socket's path has no room for a UUID.
  const std::string name = scope_.empty() ? std::to_string(account) : digest(base_name(logs_)).substr(0, 10);
  pipes_ += "-" + name;
  if (account != machine.account().uid) logs_ = text("{}-logs-{}", machine.state().mps(), name);
}

Environment MpsService::environment_of(const std::string& pool) const {
  return pool_environment(read_file(listing_).value_or(""), pool);
}

bool MpsService::has_v3() const {
  try {
    return v3().is_installed();
  } catch (const Error&) {
    return false;
  }
}

std::string MpsService::ensure() {
  if (!wait_until(kTimeToRecover, [&] { return !faulted_; }))
    return "its server has not yet recovered from a GPU fault";
  const std::lock_guard lock(mutex_);
  if (reachable()) return {};
  if (running()) return text("its pipes in {} have been deleted; it starts afresh after `tranche shutdown`", pipes_);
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
    pools_ ? v3().terminate_clients(clients) : control().terminate_clients(clients);
  } catch (const Error& error) {
    log_line(text("cannot detach MPS clients: {}", error.what()));
  }
}

std::vector<pid_t> MpsService::find_fault() {
  if (pools_) return {};  // NVIDIA does not say how MPS v3 shows one
  const std::lock_guard lock(mutex_);
  std::vector<pid_t> clients;
  const auto servers = running() ? control().faulted_servers() : std::vector<device::FaultedServer>{};
  if (!servers) return clients;
  for (const device::FaultedServer& server : *servers)
    clients.insert(clients.end(), server.clients.begin(), server.clients.end());
  // It gets the time between two looks to recover by itself.
  const bool stuck = faulted_ && !servers->empty() && clients.empty();
  if (stuck) {
    quit();
    end_services();
  }
  faulted_ = !servers->empty() && !stuck;
  return clients;
}

void MpsService::stop() {
  const std::lock_guard lock(mutex_);
  obstacle_ = "the daemon is shutting down";
  next_attempt_ = Clock::time_point::max();
  wind_up();
}

void MpsService::rest() {
  const std::lock_guard lock(mutex_);
  if (!is_at_rest()) wind_up();
  // Instances come and go without end. The logs of one that has failed are what its error points to.
  if (scope_.starts_with("MIG-") && Clock::now() >= next_attempt_) {
    for (const std::string& directory : {shim_.directory(), logs_}) remove_tree(directory);
  }
  faulted_ = false;
}

void MpsService::wind_up() const {
  quit();
  end_services();
  empty_pipes();
  rmdir(pipes_.c_str());
}

// Without descending in another account's directory.
void MpsService::empty_pipes() const {
  for (const std::string& name : list_directory(pipes_)) {
    const std::string path = text("{}/{}", pipes_, name);
    if (std::remove(path.c_str()) != 0 && account_ == machine_.account().uid) remove_tree(path);
  }
}

Command MpsService::command(std::vector<std::string> arguments) const {
  Command service = machine_.service(std::move(arguments), pipes_);
  if (!visible_.empty()) service.environment["CUDA_VISIBLE_DEVICES"] = join(visible_, ",");
  return service;
}

Command MpsService::controller() const {
  const auto directory = machine_.driver().directory();
  const auto program = directory ? text("{}/{}", *directory, device::kMpsProgram) : find_on_path(device::kMpsProgram);
  if (!program) fail(Code::kUnavailable, "{} is not on the daemon's PATH", device::kMpsProgram);
  Command result = command({absolute_path(*program)});
  result.environment["CUDA_MPS_LOG_DIRECTORY"] = logs_;
  return machine_.as(account_, std::move(result));
}

void MpsService::prepare_directories() const {
  make_directory(pipes_);
  empty_pipes();
  if (users_ == device::MpsUsers::kMany) set_mode(pipes_, 0755);
  if (account_ == machine_.account().uid) return;
  machine_.state().open_to_accounts();
  make_directory(logs_);
  for (const std::string& directory : {pipes_, logs_}) set_owner(directory, account_);
}

void MpsService::start() const {
  if (pools_) return start_with_pools(*pools_);
  const device::MpsControl mps = control();
  prepare_directories();
  shim_.start(mps.daemon(users_));
  if (!wait_until(10s, [&] { return !running() || mps.servers(); }) || !running()) {
    fail(Code::kUnavailable, "its control daemon does not start (see {})", shim_.log());
  }
  try_a_client();
}

void MpsService::start_with_pools(const CardPools& card) const {
  const device::MpsV3 mps = v3();
  remove_tree(listing_);
  quit();  // one that an earlier daemon did not finish setting up
  prepare_directories();
  shim_.start(mps.daemon(users_));
  if (!wait_until(10s, [&] { return !shim_.child() || mps.answers(); }) || !shim_.child()) {
    fail(Code::kUnavailable, "its control daemon does not start (see {})", shim_.log());
  }
  const std::string listing = set_up_pools(mps, card);
  Command client = command({own_program(), "probe"});
  for (const auto& [name, value] : pool_environment(listing, card.pools.front().spec.name))
    client.environment[name] = value;
  if (!device::probe(machine_.as(account_, std::move(client))).under_mps.value_or(true)) {
    fail(Code::kUnavailable, "its server does not take clients (see the logs in {})", logs_);
  }
  replace_file(listing_, listing);
}

// A client that MPS cannot serve runs without it and says nothing, so only a real one proves that it works.
void MpsService::try_a_client() const {
  const auto attached = device::probe(machine_.as(account_, command({own_program(), "probe"}))).under_mps;
  if (attached ? !*attached : control().servers().value_or(std::vector<pid_t>{}).empty()) {
    fail(Code::kUnavailable, "its server does not take clients (see the logs in {})", logs_);
  }
}

void MpsService::quit() const {
  const auto daemon = shim_.child();
  if (!daemon) return;
  try {
    if (exists(pipes_)) {
      pools_ ? v3().quit() : control().quit();
    } else {
      send_signal(*daemon, SIGTERM);  // no request can reach it
    }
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

MpsServices::MpsServices(const Machine& machine, const model::Config& config)
    : machine_(machine), users_(config.mps_multi_user ? device::MpsUsers::kMany : device::MpsUsers::kOne) {
  const std::vector<bool> handed = handed_over(config, machine.gpus());
  for (const model::Pool& pool : pools_on(config.mps, machine.gpus())) {
    if (handed[pool.gpu]) {
      fail(Code::kInvalid, "mps.pools.{}: GPU {} is also under mig.gpus; remove it from one", pool.spec.name, pool.gpu);
    }
    const std::string& uuid = machine.gpus()[pool.gpu].uuid;
    pools_.try_emplace(uuid, CardPools{uuid, config.mps.timeslice}).first->second.pools.push_back(pool);
  }
  std::vector<std::string> common;
  for (const unsigned index : machine.undivided()) {
    if (!handed[index] && !pools_.contains(machine.gpus()[index].uuid)) common.push_back(machine.gpus()[index].uuid);
  }
  if (common.size() < machine.gpus().size()) common_ = std::move(common);
  of(machine.account().uid);
  if (!pools_.empty() && !has_v3()) {
    fail(Code::kInvalid, "mps.pools needs MPS v3, which comes with a driver for CUDA 13.4 or later; remove it");
  }
  for (const std::string& name : list_directory(machine.state().mps())) {
    const std::size_t end = std::min(name.find('_'), name.size());
    if (const auto account = parse_integer<uid_t>(name.substr(0, end)))
      of(*account, name.substr(std::min(end + 1, name.size())));
  }
}

MpsService& MpsServices::of(uid_t account, const std::string& scope) {
  if (users_ == device::MpsUsers::kMany) account = machine_.account().uid;
  std::vector<std::string> visible = scope.empty() ? common_.value_or(std::vector<std::string>{}) : std::vector{scope};
  std::optional<CardPools> pools;
  if (scope.starts_with(kScopeOfPools)) {
    const std::string uuid = scope.substr(kScopeOfPools.size());
    visible = {uuid};
    pools = pools_.contains(uuid) ? pools_.at(uuid) : CardPools{uuid};
  }
  const std::lock_guard lock(mutex_);
  return services_.try_emplace({account, scope}, machine_, account, users_, scope, visible, pools).first->second;
}

std::string MpsServices::scope_of(const model::PartitionStatus& status) const {
  const model::Placement& placement = status.gpus.front();
  if (placement.pool) return scope_of_pools(placement.uuid);
  const bool is_common = !placement.instance && (!common_ || std::ranges::count(*common_, placement.uuid) > 0);
  return is_common ? "" : placement.device_uuid();
}

std::string MpsServices::scope_of_pools(const std::string& uuid) { return text("{}{}", kScopeOfPools, uuid); }

std::vector<MpsService*> MpsServices::all() {
  const std::lock_guard lock(mutex_);
  std::vector<MpsService*> all;
  all.reserve(services_.size());
  for (auto& [key, service] : services_) all.push_back(&service);
  return all;
}

}  // namespace tranche::control
