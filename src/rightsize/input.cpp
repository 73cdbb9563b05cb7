#include "rightsize/input.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace tranche::rightsize {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{256} * 1024;
constexpr std::size_t kLongestLine = kMiB;

}  // namespace

std::string printable(std::string_view name) {
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
  return std::ranges::any_of(name, is_control) ? quote(name) : std::string(name);
}

Input::Input(const std::string& path)
    : name_(path == "-" ? "standard input" : printable(path)),
      fd_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status {};
  if (!fd_ || fstat(fd_.get(), &status) != 0) fail(Code::kInvalid, "cannot read {}: {}", name_, errno_text());
  if (S_ISDIR(status.st_mode)) fail(Code::kInvalid, "{0} is a folder; name its files, as in --from {0}/*", name_);
  modified_seconds_ = static_cast<double>(status.st_mtime);
  read_more();
  while (peek().starts_with(kByteOrderMark)) taken_ += kByteOrderMark.size();
}

bool Input::read_more() {
  buffer_.erase(0, std::exchange(taken_, 0));
  const std::size_t kept = raw_.size();
  std::size_t size = kept;
  raw_.resize(kept + kPieceBytes);
  for (ssize_t count = 1; count != 0 && size < raw_.size(); size += std::max<ssize_t>(count, 0)) {
    count = read(fd_.get(), raw_.data() + size, raw_.size() - size);
    if (count < 0 && errno != EINTR) fail(Code::kInvalid, "cannot read {}: {}", name_, errno_text());
  }
  raw_.resize(size);
  if (!decoder_) decoder_.emplace(raw_, name_);
  const std::size_t before = buffer_.size();
  decoder_->decode(raw_, buffer_);
  if (buffer_.find('\0', before) != std::string::npos) {
    fail(Code::kInvalid,
         "{} has a NUL byte, so it is not text; unpack it if it is compressed, or save it as CSV in UTF-8", name_);
  }
  return size > kept;
}

std::string_view Input::piece() {
  if (peek().empty()) read_more();
  const std::string_view result = peek();
  taken_ = buffer_.size();
  return result;
}

std::optional<std::string_view> Input::line() {
  for (;;) {
    if (after_return_ && !peek().empty()) {
      after_return_ = false;
      if (peek().front() == '\n') ++taken_;
    }
    const std::string_view rest = peek();
    // Searching for one letter is many times faster than for either of two. The window bounds what a miss costs.
    std::size_t end = std::string_view::npos;
    for (std::size_t at = 0; at < rest.size() && end == std::string_view::npos; at += 1024) {
      const std::string_view window = rest.substr(at, 1024);
      const std::size_t feed = window.find('\n');
      if (const std::size_t found = std::min(feed, window.substr(0, feed).find('\r')); found < window.size())
        end = at + found;
    }
    if (std::min(end, rest.size()) > kLongestLine)
      fail(Code::kInvalid, "{}:{}: a line is over 1 MiB", name_, line_number_ + 1);
    if (end != std::string_view::npos) {
      after_return_ = rest[end] == '\r';
      taken_ += end + 1;
      ++line_number_;
      return rest.substr(0, end);
    }
    if (read_more()) continue;
    if (peek().empty()) return std::nullopt;
    buffer_ += '\n';
  }
}

}  // namespace tranche::rightsize
