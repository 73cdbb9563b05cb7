// gRPC over Unix sockets, with messages as bytes. This keeps its headers, which are slow to compile, in one file.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/clock.h"

namespace tranche::kube {

class RpcServer {
 public:
  class Replies {
   public:
    virtual ~Replies() = default;
    virtual void send(const std::string& message) = 0;
    virtual bool cancelled() = 0;
  };

  // Each call has a thread of its own. What a method throws is the call's error.
  using Method = std::function<void(const std::string& request, Replies& replies)>;
  using Methods = std::map<std::string, Method>;  // by paths like /package.Service/Method
  static Method unary(std::function<std::string(const std::string&)> answer);

  RpcServer(const std::string& socket, Methods methods);
  // Cancels the calls, waits for their methods, and removes the socket.
  ~RpcServer();

 private:
  struct Core;
  std::unique_ptr<Core> core_;
};

std::string call_rpc(const std::string& socket, const std::string& method, const std::string& request,
                     Duration patience = 5s);

}  // namespace tranche::kube
