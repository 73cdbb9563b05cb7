#include "api/api.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "http/status.h"
#include "model/codec.h"

namespace tranche::api {
namespace {

// The segment that stands for {name}, or an empty one for a path without; nothing if the path is another.
std::optional<std::string> match(const std::string& path, const std::vector<std::string>& segments) {
  const std::vector<std::string> pattern = split("/api/v1" + path, "/");
  if (pattern.size() != segments.size()) return std::nullopt;
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == "{name}") {
      name = segments[i];
    } else if (pattern[i] != segments[i]) {
      return std::nullopt;
    }
  }
  return name;
}

void authorize(const http::Peer& peer) {
  if (peer.uid == geteuid() || peer.uid == 0) return;
  fail(Code::kForbidden, "this daemon serves only user {}; use a {} of your own", geteuid(), kStateVariable);
}

model::Actor actor_of(const http::Peer& peer) { return store::actor_of("peer", peer.uid, peer.pid); }

http::Response problem(int status, const std::string& message) {
  return {status, model::encode(model::Problem{message})};
}

// A message may repeat parts of the request, which must stay out of the audit log. One about a malformed request may
// do so anywhere; the others put them in quotes.
std::string without_request(const Error& error) {
  if (error.code() == Code::kInvalid) return "the request is not valid";
  std::string message = error.what();
  const std::size_t first = message.find('"');
  if (first != std::string::npos) message.replace(first, message.rfind('"') - first + 1, "\"...\"");
  return message;
}

}  // namespace

Api::Api(control::Control& control, const control::Machine& machine, std::function<void()> exit)
    : store_(control.store()), system_log_(machine.state().root()) {
  add_host_routes(control, machine, std::move(exit));
  add_partition_routes(control);
  store_.publish_heads([this](const model::Anchor& head, bool leaving) { system_log_.publish(head, leaving); });
  store_.audit({.actor = store_.daemon(), .action = "start", .outcome = "done", .detail = "version " TRANCHE_VERSION});
}

http::Response Api::answer(const http::Request& request) {
  model::AuditRecord record{.outcome = "done"};
  try {
    return route(request, record);
  } catch (const Error& error) {
    audit_refusal(request, record, error);
    return problem(http::status_of(error.code()), error.what());
  } catch (const std::exception& error) {
    log_line(text("{} {}: {}", request.method, quote(request.target), error.what()));
    audit_refusal(request, record, Error(Code::kInternal, "the daemon failed; see its log"));
    return problem(http::status_of(Code::kInternal), text("the daemon failed: {}", error.what()));
  }
}

http::Response Api::refuse(int status, const std::string& message) {
  store_.audit_refusal({.actor = {"peer"}, .action = "request", .outcome = "refused", .detail = message});
  return problem(status, message);
}

http::Response Api::route(const http::Request& request, model::AuditRecord& record) {
  authorize(request.peer);
  const http::Target target(request.target);
  std::vector<std::string> methods;
  for (const Route& route : routes_) {
    const auto name = match(route.path, target.segments);
    if (!name) continue;
    methods.push_back(route.method);
    if (route.method != request.method) continue;
    if (!route.action.empty()) {
      record.actor = actor_of(request.peer);
      record.action = route.action;
      record.partition = *name;
    }
    for (const auto& parameter : target.query) {
      if (std::ranges::count(route.parameters, parameter.first) > 0) continue;
      fail(Code::kInvalid, "{} {} takes no parameter {}", route.method, route.path, quote(parameter.first));
    }
    return route.handle({request, *name, target.query, record});
  }
  if (methods.empty()) fail(Code::kNotFound, "there is no route {}; see api/openapi.yaml", quote(request.target));
  http::Response response = problem(405, text("{} takes only {}", quote(request.target), join(methods, " and ")));
  response.allow = join(methods, ", ");
  return response;
}

model::Partition Api::audited(const Call& call, const std::function<model::Partition()>& change) {
  const store::Store::Errand errand(store_, call.record);
  model::Partition partition = change();
  if (errand.taken()) return partition;
  call.record.partition_uid = partition.uid;
  call.record.tenant = partition.tenant;
  call.record.detail = "nothing had to change";
  store_.audit(call.record).get();
  return partition;
}

void Api::audit_if_possible(const model::AuditRecord& record) { store_.audit(record).wait(); }

void Api::audit_refusal(const http::Request& request, model::AuditRecord record, const Error& error) {
  if (record.action.empty()) {
    if (error.code() != Code::kForbidden) return;
    record.actor = actor_of(request.peer);
    record.action = "request";
  }
  record.outcome = error.code() == Code::kInternal || error.code() == Code::kUnavailable ? "failed" : "refused";
  record.detail = without_request(error);
  store_.audit_refusal(std::move(record));
}

}  // namespace tranche::api
