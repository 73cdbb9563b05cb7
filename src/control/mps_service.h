// The daemon's private MPS control daemon. It runs under a shim, so a new daemon finds it as the last one left it.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "control/machine.h"
#include "device/mps_control.h"
#include "launch/shim.h"

namespace tranche::control {

// For any thread. All but running() and pipes() may block.
class MpsService {
 public:
  explicit MpsService(const Machine& machine);

  bool running() const { return shim_.child().has_value(); }
  const std::string& pipes() const { return pipes_; }

  // Starts it unless it runs, and returns why MPS does not work, or nothing if it does.
  std::string ensure();

  // The same, but one that runs already is tried with a client too.
  std::string check();

  void detach(const std::vector<pid_t>& clients) const;

  // For good.
  void stop();

 private:
  device::MpsControl control() const;
  void start() const;
  void try_a_client() const;
  void quit() const;
  void end_services() const;

  const Machine& machine_;
  launch::Shim shim_;
  std::string pipes_;
  std::mutex mutex_;
  std::string obstacle_;
  Clock::time_point next_attempt_;
};

}  // namespace tranche::control
