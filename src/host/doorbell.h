// Waits for guests' notices on every partition's socket, with no polling.
#pragma once

#include <cstdint>
#include <functional>

#include "base/file.h"

namespace tranche::host {

// Its thread runs until the process ends.
class Doorbell {
 public:
  // `ring` is told the key of a socket on which something has arrived. Reading it is someone else's job.
  explicit Doorbell(std::function<void(std::uint64_t key)> ring);

  // Until the socket is closed.
  void watch(int socket, std::uint64_t key);

 private:
  Fd poller_;
};

}  // namespace tranche::host
