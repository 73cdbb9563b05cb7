// Accepts connections, within limits, and gives each a thread.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/file.h"
#include "http/service.h"

namespace tranche::http {

// It serves until the process ends, and so does its service. Each server has its own count of connections, so a flood
// of one takes nothing from another. The connections of root's and of this process's own account are not counted.
class Server : public std::enable_shared_from_this<Server> {
 public:
  enum class Peers {
    kLocal,      // they are who the kernel says
    kForwarded,  // each connection starts with a line that has the IP address of the real one
    kRemote      // the socket is TCP's
  };

  static std::shared_ptr<Server> make(Service& service, Limits limits, Peers peers = Peers::kLocal);

  // Adds a bound socket, which gets a thread.
  void serve(Fd listener);

 private:
  class Seat;

  Server(Service& service, Limits limits, Peers peers);
  [[noreturn]] void accept_from(const Fd& listener);
  void welcome(Fd socket);
  void refuse(Fd socket, const Peer& peer, const std::string& cause);

  Service& service_;
  const Limits limits_;
  const Peers peers_;

  std::mutex mutex_;  // for the next two
  std::size_t connections_ = 0;
  std::map<std::string, std::size_t> connections_by_peer_;
};

}  // namespace tranche::http
