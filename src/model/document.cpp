#include "model/document.h"

#include <algorithm>
#include <set>

namespace tranche::model {

void Field::allow(const std::vector<std::string_view>& keys) const {
  for (const auto& [key, field] : entries()) {
    if (std::ranges::find(keys, key) == keys.end()) {
      field.reject(text("unknown key; the nearest valid one here is \"{}\"", nearest(key, keys)));
    }
  }
}

std::optional<Field> Field::find(std::string_view key) const {
  for (const Node& node : children(Node::Kind::kMap)) {
    if (node.key == key && node.kind != Node::Kind::kNull) return child(node);
  }
  return std::nullopt;
}

Field Field::operator[](std::string_view key) const {
  auto field = find(key);
  if (!field) reject(text("\"{}\" is missing", key));
  return std::move(*field);
}

std::vector<std::pair<std::string, Field>> Field::entries() const {
  std::vector<std::pair<std::string, Field>> result;
  std::set<std::string_view> seen;
  for (const Node& node : children(Node::Kind::kMap)) {
    if (!seen.insert(node.key).second) child(node).reject("this key is given twice; keep one");
    result.emplace_back(node.key, child(node));
  }
  return result;
}

std::vector<Field> Field::items() const {
  std::vector<Field> result;
  for (const Node& node : children(Node::Kind::kList)) {
    result.emplace_back(node, text("{}[{}]", path_, result.size()), *source_);
  }
  return result;
}

std::vector<std::string> Field::strings() const {
  std::vector<std::string> result;
  for (const Field& item : items()) result.push_back(item.string());
  return result;
}

const std::string& Field::string() const {
  if (node_->kind != Node::Kind::kScalar) reject("expected a single value");
  return node_->scalar;
}

bool Field::boolean() const {
  const std::string word = lower(string());
  if (word != "true" && word != "false") reject(quote(string()) + " is neither true nor false");
  return word == "true";
}

double Field::real() const {
  const std::optional<double> value = parse_real(string());
  if (!value) reject(quote(string()) + " is not a number");
  return *value;
}

std::string Field::place() const {
  return text("{}{}{}", *source_, node_->line > 0 ? text(":{}", node_->line) : "", path_.empty() ? "" : ": " + path_);
}

void Field::reject(const std::string& problem) const { fail(Code::kInvalid, "{}: {}", place(), problem); }

const std::vector<Node>& Field::children(Node::Kind kind) const {
  if (node_->kind != kind && node_->kind != Node::Kind::kNull) {
    reject(kind == Node::Kind::kMap ? "expected keys with values" : "expected a list");
  }
  return node_->children;
}

Field Field::child(const Node& node) const {
  const std::string quoted = quote(node.key);
  const std::string& key = quoted.size() == node.key.size() + 2 && !node.key.empty() ? node.key : quoted;
  return {node, path_.empty() ? key : path_ + "." + key, *source_};
}

std::uint64_t Field::whole_number(std::uint64_t least, std::uint64_t most) const {
  std::string_view digits = string();
  if (digits.ends_with(".0")) digits.remove_suffix(2);  // as some JSON writers spell every number
  const auto value = parse_integer<std::uint64_t>(digits);
  if (!value || *value < least || *value > most) {
    reject(text("{} is not a whole number from {} to {}", quote(string()), least, most));
  }
  return *value;
}

}  // namespace tranche::model
