#include "guest/link/say.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

namespace tranche::guest {

void say(const char* format, ...) {
  const int saved_errno = errno;
  char line[1024] = "tranche: ";
  constexpr int kPrefix = sizeof "tranche: " - 1;
  constexpr int kRoom = sizeof line - kPrefix;

  va_list arguments;
  va_start(arguments, format);
  const int wanted = std::vsnprintf(line + kPrefix, kRoom, format, arguments);
  va_end(arguments);

  const int length = kPrefix + std::clamp(wanted, 0, kRoom - 1);
  line[length] = '\n';
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line, length + 1);
  errno = saved_errno;
}

}  // namespace tranche::guest
