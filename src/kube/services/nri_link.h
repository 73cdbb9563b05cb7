// A connection to a runtime's NRI socket: ttrpc in both directions, multiplexed on one stream. No library has it for
// C++.
#pragma once

#include <functional>
#include <string>

#include "base/file.h"

namespace tranche::kube {

class NriLink {
 public:
  // What it throws is the call's error.
  using Answer = std::function<std::string(const std::string& method, const std::string& request)>;

  explicit NriLink(Fd socket) : socket_(std::move(socket)) {}

  // Registers, and answers the runtime's calls in turn. It ends with an Error when the connection does.
  [[noreturn]] void serve(const std::string& name, const std::string& index, const Answer& answer);

 private:
  std::string read_exactly(std::size_t count);
  void write_message(std::uint32_t channel, std::uint32_t stream, char type, const std::string& body);
  void take_message(std::uint32_t channel, std::uint32_t stream, const std::string& body, const Answer& answer);

  Fd socket_;
};

}  // namespace tranche::kube
