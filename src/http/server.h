#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "base/clock.h"
#include "base/file.h"
#include "http/message.h"

namespace tranche::http {

inline constexpr std::size_t kLargestHeaderBytes = 8 << 10;
inline constexpr std::size_t kLargestBodyBytes = 1 << 20;
inline constexpr Duration kTransferTime = 10s;  // for a whole request, and again for a whole response

class Service {
 public:
  virtual ~Service() = default;

  // Each request has a thread of its own, so this may block. It must not throw.
  virtual Response answer(const Request& request) = 0;

  // The response to a request that did not get that far.
  virtual Response refuse(int status, const std::string& message) = 0;
};

// Serves a listening Unix socket, one request a connection, on an I/O thread that runs until the process ends.
void serve_in_background(Fd listener, Service& service);

}  // namespace tranche::http
