// Formatting and small string helpers.
#pragma once

#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tranche {

// Out of line, so that fmt's formatting code is compiled once.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

std::string_view trim(std::string_view value);
std::string lower(std::string_view value);

// The non-empty pieces between any of `separators`.
std::vector<std::string> split(std::string_view value, std::string_view separators);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

// Someone else's text, made safe for one line of a terminal or a log: quoted, escaped and cut short.
std::string quote(std::string_view value);

// Windows programs start UTF-8 files with it.
inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

inline constexpr std::size_t kFew = 5;
// "a, b and 3 more"
std::string first_few(std::vector<std::string> names, std::size_t most = kFew);
// The same, from those that are shown and the number of all.
std::string some_of(const std::vector<std::string>& shown, std::size_t all);

// Between two `mark`s, with `escaped_mark` for each that it has itself.
std::string enclose(const std::string& value, char mark, std::string_view escaped_mark);
// Quoted for a shell, if it needs that.
std::string shell_word(const std::string& word);

std::size_t edit_distance(std::string_view from, std::string_view to);
// The candidate that takes the fewest edits to reach from `word`.
std::string_view nearest(std::string_view word, const std::vector<std::string_view>& candidates);

template <typename Integer>
std::optional<Integer> parse_integer(std::string_view digits, int base = 10) {
  Integer value{};
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value, base);
  if (result.ec != std::errc{} || result.ptr != end) return std::nullopt;
  return value;
}

// It may be infinite or NaN, if it is spelt so.
std::optional<double> parse_real(std::string_view spelling);

}  // namespace tranche
