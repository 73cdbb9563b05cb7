#include "launch/env_file.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "model/engine.h"

namespace tranche::launch {
namespace {

std::string read_whole(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail_errno("read its envFile", path);
  auto content = S_ISREG(status.st_mode) ? read_file(file, model::kLargestEngineBytes + 1) : std::nullopt;
  if (!content || content->size() > model::kLargestEngineBytes) {
    fail(Code::kInvalid, "its envFile {} is not a regular file of at most 64 KiB", quote(path));
  }
  if (content->find('\0') != std::string::npos) fail(Code::kInvalid, "its envFile {} is not UTF-8", quote(path));
  if (content->find('\n') == std::string::npos) std::ranges::replace(*content, '\r', '\n');
  return content->substr(content->starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string_view unquoted(std::string_view spelling) {
  const std::string_view value = trim(spelling);
  if (!value.starts_with('"') && !value.starts_with('\'')) {
    return trim(spelling.substr(0, std::min(spelling.find(" #"), spelling.find("\t#"))));
  }
  const std::size_t end = value.find(value.front(), 1);
  const std::string_view rest = end == std::string_view::npos ? value : trim(value.substr(end + 1));
  if (!rest.empty() && !rest.starts_with('#')) fail(Code::kInvalid, "a quoted value must end with its line");
  return value.substr(1, end - 1);
}

void read_line(std::string_view line, Environment& environment) {
  constexpr std::string_view kExport = "export ";
  if (line.empty() || line.starts_with('#')) return;
  if (line.starts_with(kExport)) line.remove_prefix(kExport.size());
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos) fail(Code::kInvalid, "expected NAME=VALUE");
  environment[model::parse_variable_name(trim(line.substr(0, equals)))] = unquoted(line.substr(equals + 1));
}

}  // namespace

Environment read_env_file(const std::string& path) {
  const std::string content = read_whole(path);
  Environment environment;
  unsigned number = 1;
  for (std::size_t start = 0, end = 0; start < content.size(); start = end + 1, ++number) {
    end = std::min(content.find('\n', start), content.size());
    try {
      read_line(trim(std::string_view(content).substr(start, end - start)), environment);
    } catch (const Error& error) {
      fail(Code::kInvalid, "line {} of its envFile {}: {}", number, quote(path), error.what());
    }
  }
  return environment;
}

}  // namespace tranche::launch
