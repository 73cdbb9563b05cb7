#include "bench/settings.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/text_file.h"
#include "base/units.h"
#include "model/document.h"

namespace tranche::bench {
namespace {

constexpr std::size_t kMostStreams = 1'000;

// YAML has .5 and 007, which JSON lacks. The digits are kept, since a seed may have more than a double holds.
std::optional<std::string> json_number(std::string_view spelling) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const char* sign = spelling.starts_with('-') ? "-" : "";
  if (spelling.starts_with('-')) spelling.remove_prefix(1);
  if (spelling.empty() || spelling.starts_with('-') || !is_digit(spelling.back())) return std::nullopt;
  double number = 0;
  const char* end = spelling.data() + spelling.size();
  if (std::from_chars(spelling.data(), end, number).ptr != end) return std::nullopt;
  while (spelling.size() > 1 && spelling[0] == '0' && is_digit(spelling[1])) spelling.remove_prefix(1);
  return text("{}{}{}", sign, spelling.starts_with('.') ? "0" : "", spelling);
}

// YAML's scalars reach us without their types, so what looks like a number or a truth value is taken for one.
std::string as_json(const model::Field& field) {
  if (field.is_null()) return "null";
  if (field.is_scalar()) {
    const std::string& value = field.string();
    return value == "true" || value == "false" ? value : json_number(value).value_or(model::json_string(value));
  }
  std::vector<std::string> parts;
  if (field.is_map()) {
    for (const auto& [key, value] : field.entries()) parts.push_back(model::json_string(key) + ":" + as_json(value));
    return "{" + join(parts, ",") + "}";
  }
  for (const model::Field& item : field.items()) parts.push_back(as_json(item));
  return "[" + join(parts, ",") + "]";
}

Settings read_stream(const model::Field& stream, const std::string& path, Settings flags) {
  stream.allow({"name", "url", "model", "token", "tokenFile", "endpoint", "rate", "arrivals", "burst", "trace", "speed",
                "inputTokens", "outputTokens", "prompt", "ttft", "tpot", "timeout", "caFile", "extra"});
  Settings own;
  for (const auto& [key, field] : stream.entries()) {
    if (field.is_null()) continue;
    std::string value = key == "extra" && field.is_map() ? as_json(field) : field.string();
    if (key == "trace" || key.ends_with("File")) value = std::filesystem::path(path).parent_path() / value;
    own[key] = {value, field.place()};
  }
  // A default gives way to whatever the stream says in its place.
  const auto drop = [&](const std::vector<const char*>& keys) {
    for (const char* key : keys) flags.erase(key);
  };
  if (own.contains("token") || own.contains("tokenFile")) drop({"token", "tokenFile"});
  if (own.string("arrivals") == "poisson") drop({"burst"});
  if (own.contains("burst")) drop({"arrivals"});
  if (own.contains("rate")) drop({"trace", "speed"});
  if (own.contains("trace") || flags.contains("trace")) {
    drop({"rate", "arrivals", "burst", "inputTokens", "outputTokens"});
  } else {
    drop({"speed"});
  }
  own.merge(flags);
  if (!own.contains("url")) stream.reject("\"url\" is missing; add it, or pass --url for all streams");
  if (!own.contains("rate") && !own.contains("trace")) stream.reject("it needs a \"rate\" or a \"trace\"");
  return own;
}

}  // namespace

double parse_positive(std::string_view spelling) {
  const double value = parse_real(spelling).value_or(0);
  if (!(value >= 1e-9 && value <= 1e9)) {
    fail(Code::kInvalid, "{} is not a number above zero and up to a billion; write one like 12 or 0.5",
         quote(spelling));
  }
  return value;
}

std::uint64_t parse_whole(std::string_view spelling, std::uint64_t least, std::uint64_t most) {
  const auto value = parse_integer<std::uint64_t>(trim(spelling));
  if (!value || *value < least || *value > most) {
    fail(Code::kInvalid, "{} is not a whole number from {} to {}", quote(spelling), least, most);
  }
  return *value;
}

void Settings::add_flag(std::string_view flag, const std::string& value) {
  std::string key;
  for (std::string word : split(flag, "-")) {
    if (!key.empty()) word[0] = static_cast<char>(std::toupper(word[0]));
    key += word;
  }
  (*this)[key] = {value, std::string(flag)};
}

std::optional<std::string> Settings::string(std::string_view key) const {
  return read(key, [](const std::string& value) { return value; });
}

std::optional<double> Settings::positive(std::string_view key) const { return read(key, parse_positive); }

std::optional<std::uint64_t> Settings::whole(std::string_view key, std::uint64_t least, std::uint64_t most) const {
  return read(key, [&](const std::string& value) { return parse_whole(value, least, most); });
}

std::optional<double> Settings::seconds(std::string_view key) const {
  return read(key, [](std::string_view value) {
    const double whole_ms = static_cast<double>(parse_duration(value).count());
    // A Duration has no room for a TPOT of 7.5 ms.
    if (value.ends_with("ms")) return parse_positive(trim(value.substr(0, value.size() - 2))) / 1000;
    if (whole_ms == 0) fail(Code::kInvalid, "{} is too short; write a duration like 500ms or 10s", quote(value));
    return whole_ms / 1000;
  });
}

std::optional<std::string> Settings::choice(std::string_view key, const std::vector<std::string>& choices) const {
  return read(key, [&](const std::string& value) {
    if (std::ranges::count(choices, value) == 0) {
      fail(Code::kInvalid, "{} is unknown; write {}", quote(value), join(choices, " or "));
    }
    return value;
  });
}

void Settings::exclude(std::string_view key, const std::vector<std::string_view>& others) const {
  const auto given = find(key);
  for (const std::string_view name : others) {
    if (const auto other = find(name); given != end() && other != end()) {
      fail(Code::kInvalid, "{} does not go with {}; drop one", other->second.place, given->second.place);
    }
  }
}

std::vector<Settings> read_plan_file(const std::string& path, const Settings& flags) {
  const auto document = model::Document::from_yaml(read_text_file(path, 1), path);
  document.root().allow({"streams"});
  const model::Field list = document.root()["streams"];
  std::vector<Settings> streams;
  for (const model::Field& stream : list.items()) streams.push_back(read_stream(stream, path, flags));
  if (streams.empty() || streams.size() > kMostStreams) list.reject(text("list from 1 to {} streams", kMostStreams));
  return streams;
}

}  // namespace tranche::bench
