// The frames and ttrpc messages from a container runtime, here played over a pair of sockets.
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "kube/services/nri_link.h"
#include "target.h"

namespace tranche::fuzz {
namespace {

std::string four_bytes(std::size_t number) {
  return {0, 0, static_cast<char>(number >> 8U), static_cast<char>(number)};
}

std::string frame_of(unsigned channel, const std::string& bytes) {
  return four_bytes(channel) + four_bytes(bytes.size()) + bytes;
}

// The calls that the plugin finds in those frames.
std::string calls_in(const std::string& frames) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "sockets can be made");
  const Fd runtime(ends[0]);
  kube::NriLink link{Fd(ends[1])};
  require(write(runtime.get(), frames.data(), frames.size()) == std::ssize(frames), "the frames fit the socket");
  shutdown(runtime.get(), SHUT_WR);
  std::string calls;
  try {
    link.serve("tranche", "10", [&](const std::string& method, const std::string& request) {
      // Replies that nobody took would fill the socket.
      std::array<char, 1024> replies{};
      while (recv(runtime.get(), replies.data(), replies.size(), MSG_DONTWAIT) > 0) {
      }
      calls += text("{} {}\n", method, request);
      if (method.empty()) fail(Code::kNotFound, "no such method");
      return request;
    });
  } catch (const Error& error) {
    require(error.code() != Code::kInternal, "bad input is no fault of the machine");
  }
  return calls;
}

void check_nri(const std::string& input) {
  const std::string bytes = input.substr(0, 4096);
  require(calls_in(bytes).size() <= bytes.size(), "each call comes from bytes of its own");
  require_same_in_any_pieces(bytes, [](const Pieces& pieces) {
    std::string frames;
    for (const std::string& piece : pieces) frames += frame_of(1, piece);
    return calls_in(frames);
  });
}

}  // namespace

Targets nri_targets() {
  const std::string body =
      "\x12\x09"
      "Configure"
      "\x1a\x02"
      "hi";
  const std::string call = four_bytes(body.size()) + four_bytes(3) + '\1' + '\0' + body;
  const std::string welcome = four_bytes(0) + four_bytes(1) + '\2' + '\0';
  return {{"nri", check_nri, {call + call, frame_of(2, welcome) + frame_of(1, call)}}};
}

}  // namespace tranche::fuzz
