#include "base/log_files.h"

#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"

namespace tranche {
namespace {

constexpr off_t kLargestBytes = 8 << 20;

// A writer that does not append leaves a hole where the file was emptied.
bool is_too_large(const struct stat& status) {
  return S_ISREG(status.st_mode) && std::min<off_t>(status.st_size, status.st_blocks * S_BLKSIZE) > kLargestBytes;
}

void keep_end(const Fd& log, const struct stat& status, const std::string& path) {
  unlink(path.c_str());
  const Fd copy(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!copy || fchown(copy.get(), status.st_uid, status.st_gid) != 0) return;
  off_t from = status.st_size - kLargestBytes;
  sendfile(copy.get(), log.get(), &from, 2 * kLargestBytes);  // with what has been written since
}

// The directory may be another account's, so no link is followed. On a full disk the log is emptied all the same.
void rotate(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || !is_too_large(status)) return;
  const Fd log = open_file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  if (fstat(log.get(), &status) != 0 || !is_too_large(status) || status.st_nlink != 1) return;
  keep_end(log, status, path + ".1");
  if (ftruncate(log.get(), 0) != 0) fail_errno("empty", path);
}

void rotate_those_of_mps(const std::string& directory) {
  for (const char* name : {"control.log", "server.log", "shim.log"}) rotate(text("{}/{}", directory, name));
}

}  // namespace

void rotate_logs(const StateDirectory& state) {
  rotate(state.log());
  rotate(state.gateway_log());
  for (const std::string& name : list_directory(state.root())) {
    if (name.starts_with(base_name(state.mps()))) rotate_those_of_mps(text("{}/{}", state.root(), name));
  }
  for (const std::string& name : list_directory(state.mps())) rotate_those_of_mps(text("{}/{}", state.mps(), name));
}

}  // namespace tranche
