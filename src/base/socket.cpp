#include "base/socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/error.h"

namespace tranche {
namespace {

// sun_path holds 107 bytes, so a longer path is reached through a descriptor of its directory.
class Address {
 public:
  explicit Address(std::string path) {
    if (path.size() >= sizeof address_.sun_path) {
      directory_ = Fd(open(path.substr(0, path.rfind('/')).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
      path = text("/proc/self/fd/{}/{}", directory_.get(), base_name(path));
    }
    path.copy(address_.sun_path, sizeof address_.sun_path - 1);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }

 private:
  Fd directory_;
  sockaddr_un address_{AF_UNIX, {}};
};

}  // namespace

Fd bind_socket(const std::string& path, int type) {
  unlink(path.c_str());
  Fd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (!fd || bind(fd.get(), Address(path).get(), sizeof(sockaddr_un)) != 0) fail_errno("listen on", path);
  return fd;
}

Fd bind_open_socket(const std::string& path) {
  const std::string draft = path + ".new";
  Fd fd = bind_socket(draft, SOCK_STREAM);
  set_mode(draft, 0666);
  if (rename(draft.c_str(), path.c_str()) != 0) fail_errno("listen on", path);
  return fd;
}

Fd connect_socket(const std::string& path, Patience patience) {
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (patience == Patience::kNone ? SOCK_NONBLOCK : 0), 0));
  if (fd && connect(fd.get(), Address(path).get(), sizeof(sockaddr_un)) == 0) return fd;
  if (errno != ENOENT && errno != ECONNREFUSED) fail_errno("connect to", path);
  return {};
}

bool send_all(const Fd& socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace tranche
