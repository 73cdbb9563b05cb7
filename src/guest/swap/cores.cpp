#include "guest/swap/cores.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <cstdio>
#include <string_view>

namespace tranche::guest::swap {
namespace {

using Buffer = std::array<char, PATH_MAX>;

std::string_view read_file(Buffer& buffer, const char* root, const char* top, std::string_view group,
                           const char* name) {
  std::snprintf(buffer.data(), buffer.size(), "%s%s%.*s/%s", root, top, static_cast<int>(group.size()), group.data(),
                name);
  const int file = open(buffer.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t bytes = read(file, buffer.data(), buffer.size());
  close(file);
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(bytes, 0))};
}

// Takes a number and its separator off the front. "max" and "-1" are 0.
unsigned long take_number(std::string_view& text) {
  unsigned long value = 0;
  const char* end = std::from_chars(text.begin(), text.end(), value).ptr;
  text.remove_prefix(std::min<size_t>(end - text.begin() + 1, text.size()));
  return value;
}

// Takes a field and its separator off the front.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view field(text.data(), std::min(text.find(separator), text.size()));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

// A line of /proc/self/cgroup is "id:controllers:path", and version 2 names no controllers.
std::string_view group_in(std::string_view lines, std::string_view controller) {
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    take_until(line, ':');
    std::string_view controllers = take_until(line, ':');
    do {
      if (take_until(controllers, ',') == controller && line.starts_with('/')) return line;
    } while (!controllers.empty());
  }
  return "";
}

// A container may see its own group at the top, so each level is tried.
template <typename Visit>
void for_each_level(std::string_view group, Visit visit) {
  for (visit(group); !group.empty(); visit(group)) group.remove_suffix(group.size() - group.rfind('/'));
}

}  // namespace

unsigned usable_cores(const char* root) {
  cpu_set_t allowed;
  unsigned long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  const auto keep_within = [&](unsigned long quota, unsigned long period) {
    if (quota != 0 && period != 0) cores = std::clamp(quota / period, 1UL, cores);
  };

  Buffer listing;
  Buffer buffer;
  const std::string_view groups = read_file(listing, root, "/proc/self", "", "cgroup");
  for_each_level(group_in(groups, ""), [&](std::string_view group) {
    std::string_view both = read_file(buffer, root, "/sys/fs/cgroup", group, "cpu.max");
    const unsigned long quota = take_number(both);
    keep_within(quota, take_number(both));
  });
  for_each_level(group_in(groups, "cpu"), [&](std::string_view group) {
    const auto number_in = [&](const char* name) {
      std::string_view text = read_file(buffer, root, "/sys/fs/cgroup/cpu", group, name);
      return take_number(text);
    };
    keep_within(number_in("cpu.cfs_quota_us"), number_in("cpu.cfs_period_us"));
  });
  return cores;
}

}  // namespace tranche::guest::swap
