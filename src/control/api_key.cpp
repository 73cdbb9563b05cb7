#include "control/api_key.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/account.h"
#include "base/error.h"
#include "base/file.h"

namespace tranche::control {
namespace {

constexpr std::size_t kLongestKey = 4096;
constexpr std::size_t kLargestFile = 2 * kLongestKey;  // with the space round the key

}  // namespace

std::string read_api_key(const model::Partition& partition) {
  if (!partition.spec.serving || !partition.spec.serving->api_key_file) return {};
  const std::string& path = *partition.spec.serving->api_key_file;
  const auto require = [&](bool holds, const std::string& problem) {
    if (!holds) fail(Code::kUnavailable, "the apiKeyFile {} of {} {}", quote(path), partition.name, problem);
  };

  // It is examined before it is opened, since merely opening a FIFO or a device has effects.
  const Fd place(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) require(false, "cannot be read: " + errno_text());
  require(S_ISREG(status.st_mode), "is not a regular file");
  if (geteuid() == 0) {
    require(status.st_uid == (partition.account.empty() ? 0 : find_account(partition.account).uid),
            text("does not belong to its account, {}; change the file's owner", partition.account));
  }
  const Fd file(open(text("/proc/self/fd/{}", place.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const auto content = file ? read_file(file, kLargestFile + 1) : std::nullopt;
  if (!content) require(false, "cannot be read: " + errno_text());

  std::string_view key = content.value();
  if (key.starts_with(kByteOrderMark)) key.remove_prefix(kByteOrderMark.size());
  key = trim(key);
  require(content->size() <= kLargestFile && key.size() <= kLongestKey, "is over 4 KiB; put only the key in it");
  require(!key.empty(), "is empty; put the key in it");
  require(std::ranges::all_of(key, [](unsigned char letter) { return letter > ' ' && letter < 127; }),
          "is not one line of visible ASCII; put only the key in it");
  return std::string(key);
}

}  // namespace tranche::control
