#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace tranche {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string_view trim(std::string_view value) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const std::size_t first = value.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return value.substr(first, value.find_last_not_of(kBlanks) - first + 1);
}

std::string lower(std::string_view value) {
  std::string result(value);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::vector<std::string> split(std::string_view value, std::string_view separators) {
  std::vector<std::string> pieces;
  for (std::size_t start = value.find_first_not_of(separators); start != std::string_view::npos;) {
    const std::size_t end = value.find_first_of(separators, start);
    pieces.emplace_back(value.substr(start, end - start));
    start = value.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

std::string quote(std::string_view value) {
  constexpr std::size_t kLongest = 300;
  const auto byte_at = [&](std::size_t i) { return static_cast<unsigned char>(i < value.size() ? value[i] : 0); };
  // Not within a character of UTF-8, which has up to three bytes after its first.
  std::size_t end = std::min(value.size(), kLongest);
  while (end > kLongest - 3 && (byte_at(end) & 0xc0U) == 0x80) --end;
  std::string result = "\"";
  for (std::size_t i = 0; i < end; ++i) {
    const unsigned char byte = byte_at(i);
    if (byte == 0xc2 && (byte_at(i + 1) & 0xe0U) == 0x80) {  // terminals obey U+0080 to U+009F too
      result += text("\\u{:04x}", byte_at(++i));
    } else {
      result += byte < 0x20 || byte == 0x7f ? text("\\x{:02x}", byte) : std::string(1, value[i]);
    }
  }
  return result + (value.size() > kLongest ? "...\"" : "\"");
}

std::string first_few(std::vector<std::string> names, std::size_t most) {
  const std::size_t all = names.size();
  names.resize(std::min(all, most));
  return some_of(names, all);
}

std::string some_of(const std::vector<std::string>& shown, std::size_t all) {
  return all > shown.size() ? text("{} and {} more", join(shown, ", "), all - shown.size()) : join(shown, ", ");
}

std::string enclose(const std::string& value, char mark, std::string_view escaped_mark) {
  std::string result(1, mark);
  for (const char& letter : value) result += letter == mark ? escaped_mark : std::string_view(&letter, 1);
  return result + mark;
}

std::string shell_word(const std::string& word) {
  const auto plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("%+,-./:=@_").find(letter) != std::string_view::npos;
  };
  return !word.empty() && std::ranges::all_of(word, plain) ? word : enclose(word, '\'', "'\\''");
}

std::string_view nearest(std::string_view word, const std::vector<std::string_view>& candidates) {
  const std::string folded = lower(word);
  return std::ranges::min(candidates, {},
                          [&](std::string_view candidate) { return edit_distance(folded, lower(candidate)); });
}

std::optional<double> parse_real(std::string_view spelling) {
  double value = 0;
  const char* end = spelling.data() + spelling.size();
  const auto result = std::from_chars(spelling.data(), end, value);
  if (result.ec != std::errc{} || result.ptr != end) return std::nullopt;
  return value;
}

}  // namespace tranche
