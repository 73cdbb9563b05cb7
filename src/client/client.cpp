#include "client/client.h"

#include "client/event_reader.h"
#include "http/client.h"
#include "http/status.h"
#include "model/codec.h"
#include "model/config.h"
#include "model/mig_codec.h"

namespace tranche::client {
namespace {

using http::escape;

constexpr int kMethodNotAllowed = 405;
constexpr Duration kTimeForAConnection = 10s;
constexpr Duration kTimeToHeartbeat = 60s;  // several of the daemon's intervals

// Longer than the daemon takes to give up on a process that does not end.
constexpr Duration kTimeToStop = 2 * model::kLongestDrain + model::kLongestStopGrace + 2min;

template <typename Value>
Value decode(const std::string& body) {
  try {
    return model::decode<Value>(body, "the daemon's reply");
  } catch (const Error& error) {
    fail(Code::kInternal, "{}; if the daemon is of another release, run `tranche shutdown`", error.what());
  }
}

[[noreturn]] void fail_as_older() {
  fail(Code::kRefused,
       "the daemon is of an older release, which cannot do this; send it SIGTERM, which leaves its partitions "
       "running, and try again");
}

}  // namespace

std::optional<model::Host> Client::host() const {
  constexpr Duration kPatience = 30s;
  const auto deadline = Clock::now() + kPatience;
  try {
    return decode<model::Host>(call("GET", "/host", {}, kPatience));
  } catch (const Error& error) {
    // One that takes the request and never answers is there, but stuck.
    if (error.code() != Code::kUnavailable || Clock::now() >= deadline) throw;
    return std::nullopt;
  }
}

std::vector<model::GpuReport> Client::gpus(const Name& selector) const {
  return decode<std::vector<model::GpuReport>>(call("GET", selector ? "/gpus?select=" + escape(*selector) : "/gpus"));
}

std::vector<model::GpuReport> Client::gpus_without_activity() const {
  return decode<std::vector<model::GpuReport>>(call("GET", "/gpus?quick=true"));
}

std::vector<model::Partition> Client::partitions(const Name& name) const {
  if (name) return {decode<model::Partition>(call("GET", "/partitions/" + model::parse_name(*name)))};
  return decode<std::vector<model::Partition>>(call("GET", "/partitions"));
}

std::vector<model::Tenant> Client::tenants(const Name& name) const {
  if (name) return {decode<model::Tenant>(call("GET", "/tenants/" + model::parse_name(*name)))};
  return decode<std::vector<model::Tenant>>(call("GET", "/tenants"));
}

std::vector<std::string> Client::names(const std::string& kind, Duration patience) const {
  const std::string body = call("GET", "/" + kind, {}, patience);
  std::vector<std::string> names;
  const auto collect = [&](const auto& objects) {
    for (const auto& object : objects) names.push_back(object.name);
  };
  kind == "tenants" ? collect(decode<std::vector<model::Tenant>>(body))
                    : collect(decode<std::vector<model::Partition>>(body));
  return names;
}

std::vector<model::Event> Client::events(const Name& partition, std::uint64_t after_id, Duration patience) const {
  const std::string filter = partition ? "&partition=" + model::parse_name(*partition) : "";
  return decode<std::vector<model::Event>>(call("GET", text("/events?after={}{}", after_id, filter), {}, patience));
}

void Client::follow(Watch& watch) const {
  EventReader reader;
  bool open = false;
  const auto take = [&](std::string_view part) {
    if (!std::exchange(open, true)) watch.on_open();
    for (const ServerEvent& event : reader.put(part)) {
      if (event.type == "refused") throw Error(Code::kForbidden, decode<model::Problem>(event.data).message);
      if (event.type == "gap") watch.on_gap(decode<model::Problem>(event.data).message);
      if (event.type.empty()) watch.on_event(decode<model::Event>(event.data), event.data);
      watch.after_id = parse_integer<std::uint64_t>(event.id).value_or(watch.after_id);
    }
  };
  const std::string filter = watch.partition ? "&partition=" + model::parse_name(*watch.partition) : "";
  try {
    call("GET", text("/events/stream?after={}{}", watch.after_id, filter), {}, kTimeToHeartbeat, take);
  } catch (const Error& error) {
    if (error.code() == Code::kNotFound) fail_as_older();
    throw;
  }
  fail(Code::kUnavailable, "the daemon ended the stream of events");
}

model::LogPage Client::log(const std::string& partition, const model::LogQuery& query) const {
  const std::string place = query.from   ? text("?from={}", *query.from)
                            : query.tail ? text("?tail={}", *query.tail)
                                         : "";
  return decode<model::LogPage>(call("GET", text("/partitions/{}/log{}", model::parse_name(partition), place)));
}

std::string Client::config() const { return call_newer("GET", "/config"); }

model::AuditPage Client::audit(std::optional<std::int64_t> after) const {
  return decode<model::AuditPage>(call_newer("GET", after ? text("/audit?after={}", *after) : "/audit"));
}

model::Applied Client::apply(const model::Manifests& manifests, bool dry_run) const {
  return decode<model::Applied>(
      call_newer("POST", dry_run ? "/apply?dryRun=true" : "/apply", model::encode_manifests(manifests)));
}

void Client::remove_partition(const std::string& name) const {
  call("DELETE", "/partitions/" + model::parse_name(name), {}, kTimeToStop);
}

void Client::remove_tenant(const std::string& name) const { call("DELETE", "/tenants/" + model::parse_name(name)); }

model::Partition Client::create(const model::Partition& partition, bool wait) const {
  return decode<model::Partition>(
      call("POST", wait ? "/partitions?wait=true" : "/partitions", model::encode_manifest(partition)));
}

model::Partition Client::resize(const std::string& partition, const model::PartitionPatch& patch) const {
  return decode<model::Partition>(call("PATCH", "/partitions/" + model::parse_name(partition), model::encode(patch)));
}

model::Partition Client::suspend(const std::string& partition) const { return move(partition, "suspend"); }
model::Partition Client::resume(const std::string& partition) const { return move(partition, "resume"); }

model::Partition Client::move(const std::string& partition, const char* verb) const {
  try {
    return decode<model::Partition>(
        call("POST", text("/partitions/{}/{}", model::parse_name(partition), verb), {}, kTimeToStop));
  } catch (const Error& error) {
    // If the partition is there, it is the route that was not found.
    if (error.code() == Code::kNotFound && !partitions(partition).empty()) fail_as_older();
    throw;
  }
}

model::LaunchSpec Client::launch_spec(const std::string& partition) const {
  return decode<model::LaunchSpec>(call("GET", text("/partitions/{}/launch", partition)));
}

void Client::enter(const std::string& partition, Duration patience) const {
  call("POST", text("/partitions/{}/enter", partition), "", patience);
}

void Client::signal(const std::string& partition, const model::SignalRequest& request, Duration patience) const {
  call("POST", text("/partitions/{}/signal", partition), model::encode(request), patience);
}

void Client::release(const model::Partition& partition) const {
  call("DELETE", text("/partitions/{}?uid={}", partition.name, partition.uid), {}, kTimeToStop);
}

std::vector<model::Traffic> Client::traffic(const Name& model_name) const {
  return decode<std::vector<model::Traffic>>(
      call_newer("GET", model_name ? "/traffic?model=" + http::escape(*model_name) : "/traffic"));
}

model::History Client::history(const model::HistoryQuery& query) const {
  std::string path =
      text("/history?kind={}&window={}&step={}", word(query.kind), spell(query.window), spell(query.step));
  if (query.name) path += "&name=" + escape(*query.name);
  if (query.after) path += "&after=" + escape(*query.after);
  for (std::size_t i = 0; i < query.measures.size(); ++i)
    path += (i == 0 ? "&measures=" : ",") + word(query.measures[i]);
  return decode<model::History>(call_newer("GET", path));
}

model::UsageReport Client::usage(const model::UsageQuery& query) const {
  std::string path = text("/usage?window={}&by={}", spell(query.window), query.by_partition ? "partition" : "tenant");
  if (query.until) path += text("&until={}", *query.until);
  if (query.price) path += text("&price={}", *query.price);
  return decode<model::UsageReport>(call_newer("GET", path));
}

model::TierAdvice Client::advise(const model::Partition& partition, unsigned tenants) const {
  return decode<model::TierAdvice>(call_newer("POST", text("/advice?tenants={}", tenants), encode_manifest(partition)));
}

model::MigOutcomes Client::declare_layouts(const std::vector<model::MigLayout>& layouts, bool dry_run) const {
  return decode<model::MigOutcomes>(call_newer("PUT", dry_run ? "/mig?dryRun=true" : "/mig", encode_layouts(layouts)));
}

void Client::release_layouts() const { call_newer("DELETE", "/mig"); }

std::vector<model::Token> Client::tokens() const {
  return decode<std::vector<model::Token>>(call_newer("GET", "/tokens"));
}

model::Token Client::create_token(const model::TokenSpec& spec) const {
  return decode<model::Token>(call_newer("POST", "/tokens", model::encode_token(spec)));
}

void Client::revoke_token(const std::string& id) const { call("DELETE", "/tokens/" + model::parse_token_id(id)); }

std::vector<model::Check> Client::run_checks() const {
  return decode<std::vector<model::Check>>(call("POST", "/checks"));
}

void Client::shut_down() const { call("POST", "/shutdown", {}, kTimeToStop); }

std::string Client::call_newer(const char* method, const std::string& path, const std::string& body) const {
  try {
    return call(method, path, body);
  } catch (const Error& error) {
    if (error.code() == Code::kNotFound) fail_as_older();
    throw;
  }
}

std::string Client::call(const char* method, const std::string& path, const std::string& body, Duration patience,
                         const http::Sink& sink) const {
  http::Response response;
  // Many commands of one account at once can meet its limit on connections, which most hold only for a moment.
  wait_until(std::min(patience, kTimeForAConnection), [&] {
    response = http::exchange(socket_path_, {method, "/api/v1" + path, body}, patience, sink);
    return response.status != http::kTooManyConnections;
  });
  if (response.status == kMethodNotAllowed) fail_as_older();
  if (response.status >= 300)
    throw Error(http::code_of(response.status), decode<model::Problem>(response.body).message);
  return std::move(response.body);
}

}  // namespace tranche::client
