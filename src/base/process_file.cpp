#include "base/process_file.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"

namespace tranche {

void write_process_file(const std::string& path, std::string lines) {
  try {
    replace_file(path, lines);
  } catch (const Error&) {
    const auto old = read_file(path);
    if (!old) throw;
    lines.resize(std::max(lines.size(), old->size()), '\n');
    const Fd file = open_file(path, O_WRONLY);
    if (write(file.get(), lines.data(), lines.size()) != std::ssize(lines)) throw;
  }
}

}  // namespace tranche
