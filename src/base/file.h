// Descriptors, small files and file locks. Paths are plain strings.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"

namespace tranche {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

struct Pipe {
  Pipe();
  Fd read_end;
  Fd write_end;
};

Fd open_file(const std::string& path, int flags, mode_t mode = 0600);

// How often this thread has had no descriptor for one of the functions here. Some then answer as for a missing file.
unsigned descriptor_shortages();

// For appending, so that rotate_logs can empty it meanwhile.
Fd open_log(const std::string& path);

// At most `limit` bytes of it. Where it cannot be read, errno says why.
std::optional<std::string> read_file(const std::string& path, std::size_t limit = 1U << 20U);
std::optional<std::string> read_file(const Fd& fd, std::size_t limit);

// Everything up to the end of the stream, or nothing if that does not come in time.
std::optional<std::string> read_to_end(const Fd& fd, Duration patience);

// Readers see the old content or the new, never a part.
void replace_file(const std::string& path, std::string_view content);
// So does whoever reads it after a power cut.
void replace_file_durably(const std::string& path, std::string_view content);

bool exists(const std::string& path);
std::string absolute_path(const std::string& path);
std::string base_name(const std::string& path);
std::vector<std::string> list_directory(const std::string& path);
void make_directory(const std::string& path);  // for this account alone, with its parents
void set_mode(const std::string& path, mode_t mode);
void set_owner(const std::string& path, uid_t uid);  // a link is not followed
void remove_tree(const std::string& path);

// A lock on one byte, which belongs to the open file: it ends with the last copy of `fd`, however its holder ends.
bool try_lock(const Fd& fd, off_t byte = 0);
bool locked_by_another(const Fd& fd, off_t byte = 0);

// Whether anyone holds a lock on any part of the file.
bool has_locks(const std::string& path);

}  // namespace tranche
