#include "http/server.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "http/connection.h"
#include "http/status.h"
#include "http/tcp.h"

namespace tranche::http {
namespace {

// A stream takes a second descriptor, and the rest of the process needs its own.
Limits within_descriptors(Limits limits) {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    limits.connections = std::min<std::size_t>(limits.connections, files.rlim_cur / 8);
    limits.connections_of_a_peer = std::min<std::size_t>(limits.connections_of_a_peer, files.rlim_cur / 32);
  }
  return limits;
}

struct Arrival {
  Peer peer;
  std::optional<std::string> counted_as;
};

// A byte at a time, so that the request stays unread.
std::optional<Arrival> receive_forwarded(const Fd& socket) {
  constexpr timeval kPatience{.tv_sec = 1};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof kPatience);
  std::string line;
  for (char letter = 0; line.size() < INET6_ADDRSTRLEN && recv(socket.get(), &letter, 1, 0) == 1; line += letter) {
    if (letter != '\n') continue;
    const std::optional<Endpoint> endpoint = parse_address(line);
    if (!endpoint) break;
    return Arrival{{.address = endpoint->host()}, endpoint->network()};
  }
  return std::nullopt;
}

std::optional<Arrival> receive_remote(const Fd& socket) {
  Endpoint endpoint;
  if (getpeername(socket.get(), endpoint.get(), &endpoint.size) != 0) return std::nullopt;
  return Arrival{{.address = endpoint.host()}, endpoint.network()};
}

std::optional<Arrival> receive(const Fd& socket, Server::Peers peers) {
  if (peers == Server::Peers::kForwarded) return receive_forwarded(socket);
  if (peers == Server::Peers::kRemote) return receive_remote(socket);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  if (peer.uid == 0 || peer.uid == geteuid()) return Arrival{{peer.pid, peer.uid}};
  return Arrival{{peer.pid, peer.uid}, std::to_string(peer.uid)};
}

}  // namespace

// A connection's place in the counts.
class Server::Seat {
 public:
  Seat(Server& server, std::string peer) : server_(server), peer_(std::move(peer)) {
    const std::lock_guard lock(server_.mutex_);
    const Limits& limits = server_.limits_;
    if (server_.connections_ >= limits.connections) {
      fail(Code::kUnavailable, "all {} connections are in use", limits.connections);
    }
    std::size_t& own = server_.connections_by_peer_[peer_];
    if (own >= limits.connections_of_a_peer) {
      fail(Code::kUnavailable, "this peer has {} connections open, which is the limit", own);
    }
    ++own;
    ++server_.connections_;
  }
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

  ~Seat() {
    const std::lock_guard lock(server_.mutex_);
    --server_.connections_;
    const auto own = server_.connections_by_peer_.find(peer_);
    if (--own->second == 0) server_.connections_by_peer_.erase(own);
  }

 private:
  Server& server_;
  std::string peer_;
};

std::shared_ptr<Server> Server::make(Service& service, Limits limits, Peers peers) {
  return std::shared_ptr<Server>(new Server(service, limits, peers));
}

Server::Server(Service& service, Limits limits, Peers peers)
    : service_(service), limits_(within_descriptors(limits)), peers_(peers) {}

void Server::serve(Fd listener) {
  if (listen(listener.get(), SOMAXCONN) != 0) fail_errno("listen on", "the server's socket");
  std::thread([self = shared_from_this(), socket = std::move(listener)] { self->accept_from(socket); }).detach();
}

void Server::accept_from(const Fd& listener) {
  for (int reported = 0;;) {
    Fd socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const int cause = socket ? 0 : errno;
    if (socket) welcome(std::move(socket));
    if (cause == EINTR || cause == ECONNABORTED) continue;
    if (std::exchange(reported, cause) != cause && cause != 0)
      log_line("cannot accept a connection: " + errno_text(cause));
    // Out of descriptors, most likely. Connections that time out will give some back.
    if (cause != 0) std::this_thread::sleep_for(100ms);
  }
}

void Server::welcome(Fd socket) {
  const std::optional<Arrival> arrival = receive(socket, peers_);
  if (!arrival) return;
  // Shared, so that it is still here to be refused on if no thread starts.
  const auto held = std::make_shared<Fd>(std::move(socket));
  try {
    auto taken = arrival->counted_as ? std::make_unique<Seat>(*this, *arrival->counted_as) : nullptr;
    std::thread([this, held, peer = arrival->peer, seat = std::move(taken)] {
      try {
        converse(Channel(std::move(*held)), peer, service_, limits_);
      } catch (const std::exception& error) {
        log_line(text("a connection failed: {}", error.what()));
      }
    }).detach();
  } catch (const Error& error) {
    refuse(std::move(*held), arrival->peer, error.what());
  } catch (const std::system_error&) {
    refuse(std::move(*held), arrival->peer, "there is no thread to spare");
  }
}

void Server::refuse(Fd socket, const Peer& peer, const std::string& cause) {
  Response response = service_.refuse(peer, kTooManyConnections, cause + "; try again");
  response.headers["Retry-After"] = "1";
  turn_away(Channel(std::move(socket)), response);
}

}  // namespace tranche::http
