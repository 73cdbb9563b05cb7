#include "base/environment.h"

#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace tranche {
namespace {

std::vector<std::string> assignments(const Environment& environment) {
  std::vector<std::string> result;
  for (const auto& [name, value] : environment) result.emplace_back(name).append("=").append(value);
  return result;
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::size_t equals = assignment.find('=');
    if (equals != std::string_view::npos) environment.emplace(assignment.substr(0, equals), *entry + equals + 1);
  }
  return environment;
}

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

CStrings::CStrings(std::vector<std::string> strings) : strings_(std::move(strings)) {
  for (std::string& string : strings_) pointers_.push_back(string.data());
  pointers_.push_back(nullptr);
}

CStrings::CStrings(const Environment& environment) : CStrings(assignments(environment)) {}

}  // namespace tranche
