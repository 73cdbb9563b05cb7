#include "api/gateway_keeper.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/socket.h"
#include "control/api_key.h"
#include "control/events.h"
#include "http/client.h"
#include "model/codec.h"

namespace tranche::api {
namespace {

constexpr Duration kBusyInterval = 100ms;
constexpr Duration kIdleInterval = 1s;
constexpr Duration kPatience = 1s;
constexpr Duration kLongestSilence = 15s;
constexpr Duration kKeyLifetime = 2s;

std::string ask_gateway(const StateDirectory& state, const http::Request& request, Duration patience = kPatience) {
  http::Response response;
  try {
    response = http::exchange(state.gateway_socket(), request, patience);
  } catch (const Error&) {
    fail(Code::kUnavailable, "the gateway does not answer; see `tranche get events`, and try again");
  }
  if (response.status != 200) fail(Code::kUnavailable, "the gateway refuses {}: {}", request.target, response.body);
  return response.body;
}

model::Readiness readiness_of(const model::SuspensionStatus& suspension, const model::PartitionSpec& spec) {
  using model::Readiness;
  if (suspension.phase == model::SuspensionPhase::kResuming) return Readiness::kWaking;
  if (suspension.wakes_on_demand || spec.suspend_after)
    return suspension.stranded ? Readiness::kStranded : Readiness::kAsleep;
  // Requests wait while it is on its way out, since the suspend may yet fail.
  return suspension.phase == model::SuspensionPhase::kSuspended ? Readiness::kDown : Readiness::kStarting;
}

}  // namespace

GatewayKeeper::GatewayKeeper(const StateDirectory& state, GatewayProcess& process, control::Control& control)
    : state_(state), process_(process), control_(control), wanted_(process.port().has_value()) {}

void GatewayKeeper::begin(http::Service& api) {
  if (!wanted_) return;
  server_ = http::Server::make(api, {}, http::Server::Peers::kForwarded);
  worker_.ask([this] { tend(); }).get();
  control_.on_change_of_routes([this] { tell_soon(); });
  repeat_forever("gateway-news", kIdleInterval, [this] { await_news(); });
}

void GatewayKeeper::tell_soon() {
  if (telling_soon_.exchange(true)) return;
  worker_.ask([this] {
    telling_soon_ = false;
    if (process_.running()) tell();
  });
}

// What fails here or in tell_soon(), tend() finds and reports.
void GatewayKeeper::await_news() {
  try {
    if (ask_gateway(state_, {"GET", "/news"}, model::kLongestNoNews + kPatience) == "true") tell_soon();
  } catch (const Error&) {
    std::this_thread::sleep_for(kIdleInterval);
  }
}

void GatewayKeeper::sync() {
  if (wanted_) worker_.ask([this] { tell(); }).wait_for(kPatience);
}

std::vector<model::Traffic> GatewayKeeper::traffic() const { return ask_for_traffic("/traffic"); }
std::vector<model::Traffic> GatewayKeeper::traffic_by_partition() const {
  return ask_for_traffic("/traffic/partitions");
}

std::vector<model::Traffic> GatewayKeeper::ask_for_traffic(const char* path) const {
  if (!wanted_) return {};
  return model::decode<std::vector<model::Traffic>>(ask_gateway(state_, {"GET", path}), "the gateway's reply");
}

void GatewayKeeper::end() {
  worker_.ask([this] { process_.end_all(); }).wait();
}

void GatewayKeeper::tend() {
  if (!process_.port()) return;
  worker_.post([this] { tend(); }, kBusyInterval);
  if (!serves_models_ && told_ && Clock::now() - heard_ < kIdleInterval) return;
  try {
    if (!process_.running()) revive();
    // The directory decides who reaches it. A killed daemon leaves its own behind, and cleaners of /var/tmp delete it.
    const std::string path = text("{}/{}", state_.gateway_reach(), kForwardingSocket);
    if (told_ ? !exists(path) : !connect_socket(path)) {
      server_->serve(bind_open_socket(path));
    }
    if (process_.running()) tell();
  } catch (const Error& error) {
    if (!process_.running()) return report("NotListening", text("the TCP port is closed: {}", error.what()));
    if (Clock::now() - heard_ < kLongestSilence) return;
    report("GatewayStuck", text("the gateway is being replaced: {}", error.what()));
    process_.kill();
  }
}

void GatewayKeeper::revive() {
  control_.hear_gateway({});
  if (Clock::now() - revived_ < kIdleInterval) return;
  revived_ = Clock::now();
  process_.start();
  heard_ = Clock::now();
  reported_.clear();
  known_.reset();
  if (std::exchange(told_, false)) {
    report("GatewayRestarted", "the gateway had ended, and its requests with it; see " + state_.gateway_log());
  }
}

void GatewayKeeper::tell() {
  const model::Routes current = routes();
  std::string now = encode_routes(current);
  // Even routes that were not acknowledged may have been taken.
  const bool known = now == std::exchange(known_, std::nullopt);
  told_ = true;
  const std::string reply = ask_gateway(state_, {"POST", "/routes", known ? "" : now});
  known_ = std::move(now);
  heard_ = Clock::now();
  model::GatewayState gateway;
  model::read(model::Document::from_json(reply, "the gateway's reply").root(), gateway);
  // A gateway that has been replaced is not asked, and may have streams anywhere.
  for (const model::Route& route : process_.retiring() ? current.routes : std::vector<model::Route>{}) {
    const auto held = std::ranges::find(gateway.leases, route.partition_uid, &model::Lease::partition_uid);
    held != gateway.leases.end() ? held->idle_for.reset() : gateway.leases.push_back({route.partition_uid});
  }
  control_.hear_gateway(std::move(gateway));
}

model::Routes GatewayKeeper::routes() {
  model::Routes routes;
  for (const model::Tenant& tenant : control_.tenants()) routes.weights[tenant.name] = tenant.weight;
  routes.tokens = control_.store().tokens();
  std::erase_if(routes.tokens, [&](const model::Token& token) {
    return token.revoked || (!token.spec.admin && !routes.weights.contains(token.spec.tenant.value_or("")));
  });
  std::vector<model::Partition> partitions = control_.serving_partitions();
  std::ranges::sort(partitions, {}, &model::Partition::name);
  std::map<std::string, Key> keys;
  for (const model::Partition& partition : partitions) routes.routes.push_back(route_of(partition, keys));
  keys_ = std::move(keys);
  serves_models_ = !partitions.empty();
  return routes;
}

model::Route GatewayKeeper::route_of(const model::Partition& partition, std::map<std::string, Key>& keys) {
  using model::Readiness;
  using model::State;
  model::Route route{partition.uid, partition.tenant, *partition.spec.serving};
  const auto unready = [&](Readiness readiness, const char* problem) {
    route.readiness = readiness;
    route.problem = problem;
    return route;
  };
  const model::PartitionStatus& status = partition.status;
  if (status.state == State::kPending) return unready(Readiness::kDown, "its partition is waiting for room");
  if (status.state == State::kFailed) return unready(Readiness::kDown, "its engine has failed");
  if (status.state == State::kStopped) return unready(Readiness::kDown, "its engine has exited");
  if (status.suspension) return unready(readiness_of(*status.suspension, partition.spec), "its partition is suspended");
  if (route.serving.url && status.state != State::kRunning)
    return unready(Readiness::kDown, "its partition is not running");
  if (!route.serving.url) {
    if (!status.engine || !status.engine->ready || !status.engine->port) {
      return unready(Readiness::kStarting, "its engine is not ready yet");
    }
    route.serving.url = Url{.host = "127.0.0.1", .port = *status.engine->port};
  }
  if (!route.serving.api_key_file) return route;

  Key& key = keys[partition.uid] = keys_[partition.uid];
  if (key.path != route.serving.api_key_file || Clock::now() - key.read > kKeyLifetime) {
    const std::string before = key.problem;
    key = {.path = route.serving.api_key_file, .read = Clock::now()};
    try {
      key.value = control::read_api_key(partition);
    } catch (const Error& error) {
      key.problem = error.what();
    }
    if (!key.problem.empty() && key.problem != before) {
      control::record_event(control_.store(),
                            control::event_of(partition, model::Severity::kWarning, "NoApiKey", key.problem));
    }
  }
  route.api_key = key.value;
  return key.problem.empty() ? route : unready(Readiness::kDown, "its engine's key cannot be read");
}

void GatewayKeeper::report(const char* reason, const std::string& message) {
  if (std::exchange(reported_, message) == message) return;
  control::record_event(control_.store(),
                        {.severity = model::Severity::kWarning, .reason = reason, .message = message});
}

}  // namespace tranche::api
