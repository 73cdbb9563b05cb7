// Results go to standard output, and messages to standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tranche::cli {

inline constexpr std::string_view kMessagePrefix = "tranche: ";

void print(std::string_view result);
// `format` is json or yaml.
void print_as(std::string_view format, const std::string& json);
void tell(std::string_view message);

// In aligned columns. The first row is the heading.
using Table = std::vector<std::vector<std::string>>;
void print(const Table& table, bool simulated);

}  // namespace tranche::cli
