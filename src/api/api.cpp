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

}  // namespace

Api::Api(control::Control& control, const control::Machine& machine, std::function<void()> exit) {
  add_host_routes(control, machine, std::move(exit));
  add_partition_routes(control);
}

http::Response Api::answer(const http::Request& request) {
  try {
    authorize(request.peer);
    return route(request);
  } catch (const Error& error) {
    return refuse(http::status_of(error.code()), error.what());
  } catch (const std::exception& error) {
    log_line(text("{} {}: {}", request.method, quote(request.target), error.what()));
    return refuse(http::status_of(Code::kInternal), text("the daemon failed: {}", error.what()));
  }
}

http::Response Api::refuse(int status, const std::string& message) {
  return {status, model::encode(model::Problem{message})};
}

http::Response Api::route(const http::Request& request) {
  const http::Target target(request.target);
  std::vector<std::string> methods;
  for (const Route& route : routes_) {
    const auto name = match(route.path, target.segments);
    if (!name) continue;
    methods.push_back(route.method);
    if (route.method != request.method) continue;
    for (const auto& parameter : target.query) {
      if (std::ranges::count(route.parameters, parameter.first) > 0) continue;
      fail(Code::kInvalid, "{} {} takes no parameter {}", route.method, route.path, quote(parameter.first));
    }
    return route.handle({request, *name, target.query});
  }
  if (methods.empty()) fail(Code::kNotFound, "there is no route {}; see api/openapi.yaml", quote(request.target));
  http::Response response = refuse(405, text("{} takes only {}", quote(request.target), join(methods, " and ")));
  response.allow = join(methods, ", ");
  return response;
}

}  // namespace tranche::api
