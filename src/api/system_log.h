// Sends the audit log's heads out of the daemon's reach.
#pragma once

#include <optional>
#include <string>

#include "base/worker.h"
#include "model/audit.h"

namespace tranche::api {

// A Unix datagram socket that stands in for the system log.
inline constexpr const char* kSyslogVariable = "TRANCHE_SYSLOG";

class SystemLog {
 public:
  explicit SystemLog(std::string state_directory);

  // Waits only if `leaving`, and then for at most a second.
  void publish(const model::Anchor& head, bool leaving);

 private:
  void send(const std::string& line);

  std::string state_directory_;
  std::optional<std::string> socket_path_;
  bool failing_ = false;
  Worker worker_{"syslog"};  // syslog(3) blocks while the system log is stuck
};

}  // namespace tranche::api
