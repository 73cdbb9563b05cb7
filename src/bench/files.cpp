#include "bench/files.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"

namespace tranche::bench {
namespace {

namespace fs = std::filesystem;

std::string from_utf16(std::string bytes, const std::string& path) {
  std::string result(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = result.data();
  std::size_t left = bytes.size();
  std::size_t room = result.size();
  if (iconv_t converter = iconv_open("UTF-8", "UTF-16"); converter != reinterpret_cast<iconv_t>(-1)) {
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
  }
  if (left > 0) fail(Code::kInvalid, "{} cannot be read as UTF-16; save it as UTF-8", path);
  result.resize(result.size() - room);
  return result;
}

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

std::string read_input(const std::string& path, std::size_t most_mib) {
  std::optional<std::string> content = read_file(path, most_mib * kMiB + 1);
  if (!content) fail(Code::kInvalid, "cannot read {}: {}", path, errno_text());
  if (content->size() > most_mib * kMiB) fail(Code::kInvalid, "{} is over the limit of {} MiB", path, most_mib);
  if (content->starts_with("\xff\xfe") || content->starts_with("\xfe\xff")) content = from_utf16(*content, path);
  while (content->starts_with(kByteOrderMark)) content->erase(0, kByteOrderMark.size());
  if (content->find('\0') != std::string::npos) {
    fail(Code::kInvalid, "{} is not UTF-8 text; unpack it if it is compressed, or save it as UTF-8 text", path);
  }
  return std::move(*content);
}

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
