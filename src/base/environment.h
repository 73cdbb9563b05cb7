#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tranche {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

// One of this process's variables. An empty one counts as unset.
std::optional<std::string> variable(const char* name);

// Strings in the form that execve takes.
class CStrings {
 public:
  explicit CStrings(std::vector<std::string> strings);
  explicit CStrings(const Environment& environment);
  CStrings(const CStrings&) = delete;
  CStrings& operator=(const CStrings&) = delete;

  char* const* get() const { return pointers_.data(); }

 private:
  std::vector<std::string> strings_;
  std::vector<char*> pointers_;
};

}  // namespace tranche
