#include "http/server.h"

#include <sys/socket.h>

#include <thread>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/error.h"
#include "base/log.h"

namespace tranche::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using Executor = asio::io_context::executor_type;
using Protocol = asio::local::stream_protocol;
using Socket = asio::basic_stream_socket<Protocol, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Failure = boost::system::error_code;

std::string serialize(const Response& response) {
  const auto reason = beast::http::obsolete_reason(beast::http::int_to_status(response.status));
  std::string head = text("HTTP/1.1 {} {}\r\nConnection: close\r\n", response.status, std::string(reason));
  if (!response.allow.empty()) head += text("Allow: {}\r\n", response.allow);
  if (response.body.empty()) return head + "\r\n";
  return text("{}Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}", head, response.body.size(),
              response.body);
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Service& service)
      : socket_(std::move(socket)), deadline_(socket_.get_executor()), service_(service) {
    parser_.header_limit(kLargestHeaderBytes);
    parser_.body_limit(kLargestBodyBytes);
    parser_.eager(true);
  }

  void start() {
    limit_time();
    read();
  }

 private:
  // Whatever is pending then ends as aborted.
  void limit_time() {
    deadline_.expires_after(kTransferTime);
    deadline_.async_wait([weak = weak_from_this()](Failure failure) {
      if (const auto self = weak.lock(); self && !failure) self->socket_.cancel(failure);
    });
  }

  void read() {
    socket_.async_read_some(asio::buffer(chunk_), [self = shared_from_this()](Failure failure, std::size_t count) {
      self->received(failure, count);
    });
  }

  void received(Failure failure, std::size_t count) {
    const bool late = Clock::now() >= deadline_.expiry();
    if (answered_) return failure || late ? void() : read();
    if (late) return refuse(408, text("the request took over {} ms to arrive", kTransferTime.count()));
    if (failure) return;

    unparsed_.append(chunk_.data(), count);
    unparsed_.erase(0, parser_.put(asio::buffer(unparsed_), failure));
    if (failure == beast::http::error::body_limit || unparsed_.size() > kLargestBodyBytes) {
      return refuse(413, text("the body is over the limit of {} bytes", kLargestBodyBytes));
    }
    if (failure == beast::http::error::header_limit) {
      return refuse(431, text("the header is over the limit of {} bytes", kLargestHeaderBytes));
    }
    if (failure && failure != beast::http::error::need_more) return refuse(400, "not HTTP: " + failure.message());
    return parser_.is_done() ? dispatch() : read();
  }

  void dispatch() {
    deadline_.cancel();
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
    auto& message = parser_.get();
    Request request{std::string(message.method_string()),
                    std::string(message.target()),
                    std::move(message.body()),
                    {peer.pid, peer.uid}};
    try {
      std::thread([self = shared_from_this(), asked = std::move(request)]() mutable {
        Response response = self->service_.answer(asked);
        const Executor executor = self->socket_.get_executor();
        asio::post(executor,
                   [connection = std::move(self), answer = std::move(response)] { connection->send(answer); });
      }).detach();
    } catch (const std::system_error&) {
      refuse(503, "the daemon has no thread to spare; try again");
    }
  }

  void refuse(int status, const std::string& message) { send(service_.refuse(status, message)); }

  void send(const Response& response) {
    answered_ = true;
    outgoing_ = serialize(response);
    limit_time();
    asio::async_write(socket_, asio::buffer(outgoing_),
                      [self = shared_from_this(), then = response.then](Failure failure, std::size_t) {
                        self->socket_.shutdown(Socket::shutdown_send, failure);
                        if (then) then();
                        // Closing on a client that is still sending would keep it from reading its refusal.
                        self->read();
                      });
  }

  Socket socket_;
  Timer deadline_;
  Service& service_;
  beast::http::request_parser<beast::http::string_body> parser_;
  std::array<char, 4096> chunk_{};
  std::string unparsed_;
  std::string outgoing_;
  bool answered_ = false;
};

class Listener {
 public:
  Listener(Fd socket, Service& service) : acceptor_(context_, Protocol(), socket.release()), service_(service) {}

  void run() {
    accept();
    context_.run();
  }

 private:
  void accept() {
    acceptor_.async_accept([this](Failure failure, Socket socket) {
      if (!failure) {
        std::make_shared<Connection>(std::move(socket), service_)->start();
        return accept();
      }
      // Out of descriptors, most likely. Connections that time out will give some back.
      log_line("cannot accept a connection: " + failure.message());
      pause_.expires_after(1s);
      pause_.async_wait([this](Failure) { accept(); });
    });
  }

  asio::io_context context_{1};
  asio::basic_socket_acceptor<Protocol, Executor> acceptor_;
  Timer pause_{context_};
  Service& service_;
};

}  // namespace

void serve_in_background(Fd listener, Service& service) {
  if (listen(listener.get(), SOMAXCONN) != 0) fail_errno("listen on", "the daemon's socket");
  std::thread([server = std::make_unique<Listener>(std::move(listener), service)] { server->run(); }).detach();
}

}  // namespace tranche::http
