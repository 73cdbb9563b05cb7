#include "base/file.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/error.h"

namespace tranche {
namespace {

namespace fs = std::filesystem;

thread_local unsigned shortages = 0;

void note_failure(int cause) {
  if (lacks_descriptors(cause)) ++shortages;
}

Fd try_open(const std::string& path, int flags, mode_t mode = 0) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) note_failure(errno);
  return fd;
}

struct flock one_byte(off_t byte) {
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  range.l_start = byte;
  range.l_len = 1;
  return range;
}

ssize_t read_more(const Fd& fd, std::string& content) {
  std::array<char, 16384> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(fd.get(), buffer.data(), buffer.size()));
  if (count > 0) content.append(buffer.data(), count);
  return count;
}

}  // namespace

Fd::~Fd() {
  const int cause = errno;
  if (fd_ >= 0) close(fd_);
  errno = cause;
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("create", "a pipe");
  read_end = Fd(ends[0]);
  write_end = Fd(ends[1]);
}

Fd open_file(const std::string& path, int flags, mode_t mode) {
  Fd fd = try_open(path, flags, mode);
  if (!fd) fail_errno("open", path);
  return fd;
}

unsigned descriptor_shortages() { return shortages; }

Fd open_log(const std::string& path) { return open_file(path, O_WRONLY | O_CREAT | O_APPEND); }

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  const Fd fd = try_open(path, O_RDONLY);
  return fd ? read_file(fd, limit) : std::nullopt;
}

std::optional<std::string> read_file(const Fd& fd, std::size_t limit) {
  std::string content;
  while (content.size() < limit) {
    const ssize_t count = read_more(fd, content);
    if (count < 0) return std::nullopt;
    if (count == 0) return content;
  }
  content.resize(limit);
  return content;
}

std::optional<std::string> read_to_end(const Fd& fd, Duration patience) {
  const auto deadline = Clock::now() + patience;
  std::string content;
  for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
    pollfd readable{fd.get(), POLLIN, 0};
    const auto wait_ms = std::min<Duration>(std::chrono::ceil<Duration>(deadline - now), 1h).count();
    if (poll(&readable, 1, static_cast<int>(wait_ms)) > 0 && read_more(fd, content) <= 0) return content;
  }
  return std::nullopt;
}

static void write_and_rename(const std::string& path, std::string_view content, bool durably) {
  const std::string draft = path + ".new";
  const Fd fd = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC);
  try {
    while (!content.empty()) {
      const ssize_t count = write(fd.get(), content.data(), content.size());
      if (count < 0) fail_errno("write", draft);
      content.remove_prefix(count);
    }
    if (durably && fsync(fd.get()) != 0) fail_errno("write", draft);
    if (rename(draft.c_str(), path.c_str()) != 0) fail_errno("replace", path);
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
  if (durably) fsync(open_file(fs::path(path).parent_path(), O_RDONLY | O_DIRECTORY).get());
}

void replace_file(const std::string& path, std::string_view content) { write_and_rename(path, content, false); }
void replace_file_durably(const std::string& path, std::string_view content) { write_and_rename(path, content, true); }

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string absolute_path(const std::string& path) {
  std::string result = fs::absolute(path).lexically_normal();
  if (result.size() > 1 && result.ends_with('/')) result.pop_back();
  return result;
}

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  note_failure(error.value());
  return names;
}

void make_directory(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return;
  const std::size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == std::string::npos) fail_errno("create", path);
  make_directory(path.substr(0, slash));
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) fail_errno("create", path);
}

void set_mode(const std::string& path, mode_t mode) {
  if (chmod(path.c_str(), mode) != 0) fail_errno("set the mode of", path);
}

void set_owner(const std::string& path, uid_t uid) {
  if (lchown(path.c_str(), uid, static_cast<gid_t>(-1)) != 0) fail_errno("set the owner of", path);
}

void remove_tree(const std::string& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

bool try_lock(const Fd& fd, off_t byte) {
  struct flock range = one_byte(byte);
  if (fcntl(fd.get(), F_OFD_SETLK, &range) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) fail_errno("lock", "a file in the state directory");
  return false;
}

bool locked_by_another(const Fd& fd, off_t byte) {
  struct flock range = one_byte(byte);
  return fcntl(fd.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

bool has_locks(const std::string& path) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Running out of descriptors says nothing of the holder, and callers clear away what they find unlocked.
  if (!fd) return lacks_descriptors() && exists(path);
  struct flock range = one_byte(0);
  range.l_len = 0;  // to the end, and beyond
  return fcntl(fd.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace tranche
