#include "launch/port.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/socket.h"

namespace tranche::launch {
namespace {

constexpr timeval kPatience{.tv_sec = 5, .tv_usec = 0};

template <typename Call>
bool at_address(Call call, const Fd& socket, in_addr_t host, std::uint16_t port) {
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(host)}};
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

bool is_free(std::uint16_t port, bool reuse) {
  const Fd trial(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int value = reuse ? 1 : 0;
  setsockopt(trial.get(), SOL_SOCKET, SO_REUSEADDR, &value, sizeof value);
  return at_address(bind, trial, INADDR_ANY, port);
}

std::string ask_if_ready(std::uint16_t port, const std::optional<std::string>& path) {
  const Fd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(connection.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
  if (!at_address(connect, connection, INADDR_LOOPBACK, port)) return text("nothing listens at 127.0.0.1:{}", port);
  if (!path) return {};

  const std::string request = text("GET {} HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nConnection: close\r\n\r\n", *path, port);
  send_all(connection, request);
  constexpr std::string_view kShape = "HTTP/1.1 200";
  std::array<char, kShape.size()> start{};
  if (recv(connection.get(), start.data(), start.size(), MSG_WAITALL) != static_cast<ssize_t>(start.size())) {
    return text("{} does not answer", *path);
  }
  // Closing on unread data would put a reset into the engine's log.
  std::array<char, 16384> rest;
  for (int pieces = 0; pieces < 8; ++pieces) {
    pollfd readable{connection.get(), POLLIN, 0};
    if (poll(&readable, 1, 50) <= 0 || recv(connection.get(), rest.data(), rest.size(), 0) <= 0) break;
  }
  const std::string_view line(start.data(), start.size());
  const auto status =
      line.starts_with("HTTP/1.") ? parse_integer<unsigned>(line.substr(line.size() - 3)) : std::nullopt;
  if (!status) return text("{} does not answer in HTTP", *path);
  return *status / 100 == 2 ? "" : text("{} answers {}", *path, *status);
}

}  // namespace tranche::launch
