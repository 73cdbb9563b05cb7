#include "http/client.h"

#include <sys/socket.h>

#include <utility>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/error.h"
#include "base/socket.h"

namespace tranche::http {

Response exchange(const std::string& socket_path, const Request& request, Duration patience) {
  const Fd socket = connect_socket(socket_path);
  if (!socket) fail(Code::kUnavailable, "no daemon listens at {}; try again", socket_path);

  const std::string message = text(
      "{} {} HTTP/1.1\r\nHost: tranche\r\nConnection: close\r\nContent-Type: application/json\r\n"
      "Content-Length: {}\r\n\r\n{}",
      request.method, request.target, request.body.size(), request.body);
  // A failure to send shows below, as a refusal or as no response.
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(send(socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) break;
    rest.remove_prefix(count);
  }

  const auto received = read_to_end(socket, patience);
  if (!received) {
    fail(Code::kUnavailable, "the daemon at {} did not answer in {} s; see its log", socket_path,
         patience.count() / 1000);
  }
  boost::beast::http::response_parser<boost::beast::http::string_body> parser;
  parser.body_limit(received->size());
  parser.eager(true);
  boost::system::error_code failure;
  if (!received->empty()) parser.put(boost::asio::buffer(*received), failure);
  if (!parser.is_done()) fail(Code::kUnavailable, "the daemon at {} ended before it answered; try again", socket_path);
  return {static_cast<int>(parser.get().result_int()), std::move(parser.get().body())};
}

}  // namespace tranche::http
