#include "bench/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"

namespace tranche::bench {
namespace {

namespace fs = std::filesystem;

bool same_file(const std::string& a, const std::string& b) {
  std::error_code unknown;
  return absolute_path(a) == absolute_path(b) || fs::equivalent(a, b, unknown);
}

// Leaves the path as it was. If not, errno says why.
bool can_write(const std::string& path) {
  if (const Fd made(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)); made) {
    return unlink(path.c_str()) == 0;
  }
  struct stat status {};
  if (errno != EEXIST || stat(path.c_str(), &status) != 0) return false;
  errno = EISDIR;
  return !S_ISDIR(status.st_mode) && access(path.c_str(), W_OK) == 0;
}

}  // namespace

void check_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs) {
  for (const std::string& path : outputs) {
    if (!can_write(path)) fail(Code::kInvalid, "cannot write {}: {}", path, errno_text());
    for (const std::string& other : inputs) {
      if (same_file(path, other)) fail(Code::kInvalid, "{} is named twice, and would be overwritten", path);
    }
    inputs.push_back(path);
  }
}

void write_output(const std::string& path, std::string_view content) {
  const Fd fd = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  while (!content.empty()) {
    const ssize_t count = write(fd.get(), content.data(), content.size());
    if (count < 0) fail_errno("write", path);
    content.remove_prefix(count);
  }
}

}  // namespace tranche::bench
