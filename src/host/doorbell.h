// Lets one thread wait for guests' notices on every partition's socket, for other threads, and for a deadline.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/file.h"

namespace tranche::host {

class Doorbell {
 public:
  Doorbell();

  // A socket rings once, and then not until it is armed again, so that a flood of notices can be ignored.
  void arm(int socket);
  void forget(int socket);

  // Returns the sockets that have rung.
  std::vector<int> wait(std::optional<Clock::time_point> deadline);

  // For any thread: ends the present wait, or else the next.
  void interrupt();

 private:
  Fd poller_;
  Fd interruptions_;
};

}  // namespace tranche::host
