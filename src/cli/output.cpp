#include "cli/output.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "model/document.h"

namespace tranche::cli {

void print(std::string_view result) {
  if (std::fwrite(result.data(), 1, result.size(), stdout) != result.size() || std::fflush(stdout) != 0) {
    fail_errno("write to", "standard output");
  }
}

void print_as(std::string_view format, const std::string& json) {
  print(format == "json" ? model::indent_json(json) : model::json_to_yaml(json));
}

void tell(std::string_view message) { std::fputs(text("{}{}\n", kMessagePrefix, message).c_str(), stderr); }

void print(const Table& table, bool simulated) {
  std::vector<std::size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string result;
  for (const auto& row : table) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) line += text("{:{}}  ", row[column], widths[column]);
    result.append(trim(line)).append("\n");
  }
  print(simulated ? result + "(simulated GPU)\n" : result);
}

}  // namespace tranche::cli
