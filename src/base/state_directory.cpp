#include "base/state_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"

namespace tranche {
namespace {

void make_private(const std::string& path) {
  make_directory(path);
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) fail_errno("inspect", path);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    fail(Code::kForbidden, "{} is not a directory of this account's; set {} to one that is", quote(path),
         kStateVariable);
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail(Code::kForbidden, "other accounts can write to {}; chmod it to 700, or set {} to another directory",
         quote(path), kStateVariable);
  }
}

// The database stays while the daemon restarts, so that nobody then starts one of their own on the same cards.
bool has_daemon_of_roots(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && status.st_uid == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         exists(path + "/state.db");
}

// Links are resolved, so that every spelling of a directory gives the same marks and stand-in. The default is taken
// as it is, since anyone can put a link in /var/tmp. That place is local to the host, and outlasts a login.
std::string choose_root() {
  const auto named = variable(kStateVariable);
  if (!named)
    return has_daemon_of_roots(kSystemStateDirectory) ? kSystemStateDirectory : text("/var/tmp/tranche-{}", geteuid());
  std::error_code error;
  const auto resolved = std::filesystem::weakly_canonical(absolute_path(*named), error);
  return absolute_path(error ? *named : resolved.string());
}

}  // namespace

StateDirectory::StateDirectory() : root_(choose_root()) {}

void StateDirectory::prepare() const { make_private(root_); }

bool StateDirectory::is_anothers() const { return geteuid() != 0 && has_daemon_of_roots(root_); }

void StateDirectory::open_to_accounts() const {
  if (geteuid() != 0) return;
  make_directory(partitions());
  for (const std::string& path : {partitions(), plain(), root_}) set_mode(path, 0711);
}

std::string StateDirectory::plain() const {
  constexpr std::size_t kLongest = 64;  // leaves 43 bytes of sun_path
  if (root_.size() <= kLongest && loader_can_read(root_) && !is_anothers()) return root_;
  make_private(stand_in());
  return stand_in();
}

void StateDirectory::remove_stand_in() const { remove_tree(stand_in()); }

std::string StateDirectory::stand_in() const { return text("/tmp/tranche-{}-{}", geteuid(), digest(root_)); }

std::string digest(const std::string& path) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char letter : path) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return text("{:016x}", hash);
}

}  // namespace tranche
