#include "http/tcp.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace tranche::http {
namespace {

constexpr int kUnacknowledgedMs = 30'000;
constexpr std::size_t kSubnetBytes = 8;

// With an IPv4 address that came through an IPv6 socket as what it is.
std::string bytes_of(const Endpoint& endpoint) {
  if (endpoint.storage.ss_family == AF_INET) {
    const in_addr& address = reinterpret_cast<const sockaddr_in&>(endpoint.storage).sin_addr;
    return {reinterpret_cast<const char*>(&address), sizeof address};
  }
  const in6_addr& address = reinterpret_cast<const sockaddr_in6&>(endpoint.storage).sin6_addr;
  const std::string bytes(reinterpret_cast<const char*>(&address), sizeof address);
  return bytes.substr(IN6_IS_ADDR_V4MAPPED(&address) ? sizeof address - sizeof(in_addr) : 0);
}

in_port_t& port_of(Endpoint& endpoint) {
  return endpoint.storage.ss_family == AF_INET ? reinterpret_cast<sockaddr_in&>(endpoint.storage).sin_port
                                               : reinterpret_cast<sockaddr_in6&>(endpoint.storage).sin6_port;
}

void set_option(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

std::string Endpoint::host() const {
  const std::string bytes = bytes_of(*this);
  std::array<char, INET6_ADDRSTRLEN> spelling{};
  inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), spelling.data(), spelling.size());
  return spelling.data();
}

bool Endpoint::loopback() const { return host() == "::1" || host().starts_with("127."); }

std::string Endpoint::network() const { return bytes_of(*this).substr(0, kSubnetBytes); }

HostPort parse_host_port(std::string_view spelling) {
  const std::size_t colon = spelling.rfind(':');
  std::string_view host = spelling.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = parse_integer<std::uint16_t>(spelling.substr(colon + 1));
  if (colon == std::string_view::npos || !port || host.empty() ||
      host.find_first_of(bracketed ? "[]" : "[]:") != std::string_view::npos) {
    fail(Code::kInvalid, "{} is not HOST:PORT; write it like 127.0.0.1:8470, 0.0.0.0:8470 or [::1]:8470",
         quote(spelling));
  }
  return {std::string(host), *port};
}

std::string spell_host_port(const HostPort& place) {
  return text("{}:{}", place.host.find(':') != std::string::npos ? text("[{}]", place.host) : place.host, place.port);
}

std::optional<Endpoint> parse_address(const std::string& host) {
  in6_addr number{};
  const bool numeric =
      inet_pton(AF_INET, host.c_str(), &number) == 1 || inet_pton(AF_INET6, host.c_str(), &number) == 1;
  return numeric ? std::optional(resolve(host).front()) : std::nullopt;
}

std::vector<Endpoint> resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), nullptr, &hints, &found); failure != 0) {
    fail(Code::kRefused, "cannot find the host {}: {}; give one of this machine's addresses", quote(host),
         gai_strerror(failure));
  }
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Endpoint endpoint{.size = entry->ai_addrlen};
    std::memcpy(&endpoint.storage, entry->ai_addr, entry->ai_addrlen);
    if (std::ranges::count(endpoints, endpoint.host(), &Endpoint::host) == 0) endpoints.push_back(endpoint);
  }
  freeaddrinfo(found);
  return endpoints;
}

std::vector<Fd> listen_tcp(const std::vector<Endpoint>& endpoints, std::uint16_t& port) {
  std::vector<Fd> listeners;
  for (const Endpoint& wanted : endpoints) {
    Endpoint endpoint = wanted;
    port_of(endpoint) = htons(port);
    Fd listener(socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (listener) set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);  // a killed server's connections linger
    if (listener && bind(listener.get(), endpoint.get(), endpoint.size) == 0 &&
        listen(listener.get(), SOMAXCONN) == 0 && getsockname(listener.get(), endpoint.get(), &endpoint.size) == 0) {
      port = ntohs(port_of(endpoint));
      listeners.push_back(std::move(listener));
      continue;
    }
    // "localhost" names ::1 even where IPv6 is off.
    const int cause = errno;
    const bool absent = cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT;
    if (absent && (!listeners.empty() || &wanted != &endpoints.back())) continue;
    fail(Code::kRefused, "cannot listen on {}: {}; choose another {}", spell_host_port({wanted.host(), port}),
         errno_text(cause), absent ? "address" : "port");
  }
  return listeners;
}

Fd begin_connecting(Endpoint endpoint, std::uint16_t port) {
  port_of(endpoint) = htons(port);
  Fd connection(socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!connection) return {};
  set_option(connection, IPPROTO_TCP, TCP_NODELAY, 1);
  // A reply may rightly take minutes, so only probes can tell that its machine has gone.
  set_option(connection, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(connection, IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set_option(connection, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(connection, IPPROTO_TCP, TCP_KEEPCNT, 3);
  if (connect(connection.get(), endpoint.get(), endpoint.size) == 0 || errno == EINPROGRESS) return connection;
  return {};
}

void tune_tcp(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, kUnacknowledgedMs);
}

}  // namespace tranche::http
