#include "api/system_log.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/log.h"

namespace tranche::api {
namespace {

constexpr int kPriority = LOG_AUTHPRIV | LOG_NOTICE;

bool send_datagram(const std::string& path, const std::string& message) {
  sockaddr_un address{AF_UNIX, {}};
  errno = ENAMETOOLONG;
  if (path.copy(address.sun_path, sizeof address.sun_path - 1) < path.size()) return false;
  const Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return fd && sendto(fd.get(), message.data(), message.size(), MSG_DONTWAIT,
                      reinterpret_cast<const sockaddr*>(&address), sizeof address) >= 0;
}

}  // namespace

SystemLog::SystemLog(std::string state_directory)
    : state_directory_(std::move(state_directory)), socket_path_(variable(kSyslogVariable)) {
  if (!socket_path_) openlog("tranche", LOG_PID, LOG_AUTHPRIV);
}

void SystemLog::publish(const model::Anchor& head, bool leaving) {
  const std::string line = text("audit head {} of {}", model::spell_anchor(head), quote(state_directory_));
  const auto sent = worker_.ask([this, line] { send(line); });
  if (leaving) sent.wait_for(1s);
}

void SystemLog::send(const std::string& line) {
  if (!socket_path_) return syslog(kPriority, "%s", line.c_str());
  const bool failed = !send_datagram(*socket_path_, text("<{}>tranche[{}]: {}", kPriority, getpid(), line));
  const std::string cause = errno_text();
  if (std::exchange(failing_, failed) || !failed) return;
  log_line(text("the audit log is not anchored: cannot send to {}: {}; check {}", quote(*socket_path_), cause,
                kSyslogVariable));
}

}  // namespace tranche::api
