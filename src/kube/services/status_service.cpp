#include "kube/services/status_service.h"

#include "base/error.h"
#include "http/client.h"
#include "http/server.h"
#include "http/tcp.h"

namespace tranche::kube {
namespace {

http::Response plain(int status, const std::string& line) {
  return {status, line + "\n", {{"Content-Type", "text/plain; charset=utf-8"}}};
}

}  // namespace

StatusService::StatusService(const std::string& listen, std::string daemon_socket)
    : daemon_socket_(std::move(daemon_socket)) {
  http::HostPort place = http::parse_host_port(listen);
  const http::Limits limits{.connections = 64, .connections_of_a_peer = 8, .body_bytes = 0};
  const auto server = http::Server::make(*this, limits, http::Server::Peers::kRemote);
  for (Fd& listener : http::listen_tcp(http::resolve(place.host), place.port)) server->serve(std::move(listener));
}

std::optional<http::Response> StatusService::screen(const http::Request& /*head*/) { return std::nullopt; }

http::Response StatusService::answer(const http::Request& request) {
  if (request.method != "GET") return plain(405, "only GET is served here");
  if (request.target == "/healthz") {
    const std::string trouble = trouble_.get();
    return trouble.empty() ? plain(200, "ok") : plain(503, trouble);
  }
  if (request.target != "/metrics") return plain(404, "there are only /healthz and /metrics");
  try {
    http::Response reply = http::exchange(daemon_socket_, {"GET", "/metrics?dcgm=partitions"}, 10s);
    return {reply.status, std::move(reply.body), {{"Content-Type", reply.headers["Content-Type"]}}};
  } catch (const Error& error) {
    return plain(503, error.what());
  }
}

http::Response StatusService::refuse(const http::Peer& /*peer*/, int status, const std::string& message) {
  return plain(status, message);
}

}  // namespace tranche::kube
