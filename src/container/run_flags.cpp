#include "container/run_flags.h"

#include "base/text.h"

namespace tranche::container {
namespace {

// The value of --mount is a line of CSV.
std::string csv_field(const std::string& field) {
  return field.find_first_of(",\"\r\n") == std::string::npos ? field : enclose(field, '"', "\"\"");
}

}  // namespace

std::string run_flags(const Edits& edits) {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const std::string& value) {
    words.push_back(shell_word(text("--{}={}", flag, value)));
  };
  for (const std::string& path : edits.devices) add("device", path);
  for (const auto& [name, value] : edits.environment) add("env", text("{}={}", name, value));
  // Not --volume, for which Docker would make an empty directory in place of a partition that has gone.
  for (const model::Mount& mount : edits.mounts) {
    add("mount", text("type=bind,{},{}{}", csv_field("source=" + mount.host_path),
                      csv_field("target=" + mount.container_path), mount.read_only ? ",readonly" : ""));
  }
  return join(words, " ");
}

}  // namespace tranche::container
