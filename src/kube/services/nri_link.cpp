#include "kube/services/nri_link.h"

#include <unistd.h>

#include <array>

#include "base/socket.h"
#include "kube/services/messages.h"

namespace tranche::kube {
namespace {

// A frame is a channel, a length and that many bytes of the channel's stream. In that, a message is a length, a
// stream's id, a type, flags and a body. Numbers have four bytes, the highest first.
constexpr std::uint32_t kCallsToPlugin = 1, kCallsToRuntime = 2;
constexpr std::size_t kFrameHeadBytes = 8, kMessageHeadBytes = 10;
constexpr std::size_t kLargestBodyBytes = 4 << 20;
constexpr char kRequest = 1, kResponse = 2;
constexpr int kUnknownError = 2;

std::uint32_t number_in(std::string_view bytes, std::size_t offset) {
  std::uint32_t number = 0;
  for (const char byte : bytes.substr(offset, 4)) number = number << 8U | static_cast<unsigned char>(byte);
  return number;
}

std::string bytes_of_number(std::size_t number) {
  return {static_cast<char>(number >> 24U), static_cast<char>(number >> 16U), static_cast<char>(number >> 8U),
          static_cast<char>(number)};
}

}  // namespace

void NriLink::serve(const std::string& name, const std::string& index, const Answer& answer) {
  pb::NriRegistration registration;
  registration.set_name(name);
  registration.set_index(index);
  pb::TtrpcRequest call;
  call.set_service("nri.pkg.api.v1alpha1.Runtime");
  call.set_method("RegisterPlugin");
  call.set_payload(registration.SerializeAsString());
  write_message(kCallsToRuntime, 1, kRequest, call.SerializeAsString());

  for (std::array<std::string, 2> streams;;) {
    const std::string head = read_exactly(kFrameHeadBytes);
    const std::uint32_t channel = number_in(head, 0), length = number_in(head, 4);
    if ((channel != kCallsToPlugin && channel != kCallsToRuntime) || length > kLargestBodyBytes + kMessageHeadBytes)
      fail(Code::kInvalid, "the runtime sent {} bytes on channel {}, which is not NRI", length, channel);
    std::string& stream = streams.at(channel - 1) += read_exactly(length);
    while (stream.size() >= kMessageHeadBytes) {
      const std::size_t size = number_in(stream, 0);
      if (size > kLargestBodyBytes)
        fail(Code::kInvalid, "the runtime sent a message of {} bytes, which is too large", size);
      if (stream.size() < kMessageHeadBytes + size) break;
      take_message(channel, number_in(stream, 4), stream.substr(kMessageHeadBytes, size), answer);
      stream.erase(0, kMessageHeadBytes + size);
    }
  }
}

void NriLink::take_message(std::uint32_t channel, std::uint32_t stream, const std::string& body, const Answer& answer) {
  if (channel == kCallsToRuntime) {
    const auto reply = parsed<pb::TtrpcResponse>(body);
    if (reply.status().code() != 0)
      fail(Code::kRefused, "the runtime refuses the plugin: {}", reply.status().message());
    return;
  }
  const auto call = parsed<pb::TtrpcRequest>(body);
  pb::TtrpcResponse reply;
  pb::TtrpcResponse::Status& status = *reply.mutable_status();
  try {
    reply.set_payload(answer(call.method(), call.payload()));
  } catch (const std::exception& error) {
    status.set_code(kUnknownError);
    status.set_message(error.what());
  }
  write_message(kCallsToPlugin, stream, kResponse, reply.SerializeAsString());
}

std::string NriLink::read_exactly(std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t have = 0; have < count;) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(socket_.get(), bytes.data() + have, count - have));
    if (got <= 0) fail(Code::kUnavailable, "the runtime has closed the connection");
    have += got;
  }
  return bytes;
}

// The runtime reads a frame whole or not at all, into a buffer of 4 KiB.
void NriLink::write_message(std::uint32_t channel, std::uint32_t stream, char type, const std::string& body) {
  constexpr std::size_t kLargestFrameBytes = 4096;
  const std::string message = bytes_of_number(body.size()) + bytes_of_number(stream) + type + '\0' + body;
  for (std::size_t sent = 0; sent < message.size(); sent += kLargestFrameBytes) {
    const std::string part = message.substr(sent, kLargestFrameBytes);
    if (!send_all(socket_, bytes_of_number(channel) + bytes_of_number(part.size()) + part))
      fail_errno("write to", "the runtime");
  }
}

}  // namespace tranche::kube
