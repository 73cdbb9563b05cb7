#include "model/names.h"

#include <algorithm>

#include "base/error.h"

namespace tranche::model {
namespace {

bool alphanumeric(char letter) { return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9'); }

}  // namespace

std::size_t index_of_word(std::string_view spelling, const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, spelling);
  if (found == choices.end()) {
    fail(Code::kInvalid, "{} is not one of {}", quote(spelling), join({choices.begin(), choices.end()}, ", "));
  }
  return found - choices.begin();
}

std::string parse_name(std::string_view spelling) {
  constexpr std::size_t kLongest = 63;
  if (spelling.empty() || spelling.size() > kLongest || spelling.front() == '-' || spelling.back() == '-' ||
      !std::ranges::all_of(spelling, [](char letter) { return alphanumeric(letter) || letter == '-'; })) {
    fail(Code::kInvalid, "{} is not a name; use up to {} lower-case letters, digits and inner hyphens, like {}",
         quote(spelling), kLongest, name_from(spelling));
  }
  return std::string(spelling);
}

std::string name_from(std::string_view anything) {
  std::string letters = lower(anything.substr(0, 40));
  std::ranges::replace_if(
      letters, [](char letter) { return !alphanumeric(letter); }, '-');
  const std::string name = join(split(letters, "-"), "-");
  return name.empty() ? "job" : name;
}

}  // namespace tranche::model
