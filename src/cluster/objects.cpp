#include "cluster/objects.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace tranche::cluster {

std::string node_path(const std::string& name) { return "/api/v1/nodes/" + name; }

std::string pod_path(const std::string& space, const std::string& name) {
  return text("/api/v1/namespaces/{}/pods/{}", space, name);
}

const Json& at(const Json& object, Keys keys) {
  static const Json kNull;
  const Json* value = &object;
  for (const std::string_view key : keys) {
    const auto found = value->find(key);
    if (found == value->end()) return kNull;
    value = &*found;
  }
  return *value;
}

std::string string_at(const Json& object, Keys keys) {
  const Json& value = at(object, keys);
  return value.is_string() ? value.get<std::string>() : "";
}

std::string name_of(const Json& object) { return string_at(object, {"metadata", "name"}); }
std::string namespace_of(const Json& object) { return string_at(object, {"metadata", "namespace"}); }
std::string uid_of(const Json& object) { return string_at(object, {"metadata", "uid"}); }

std::optional<std::string> annotation(const Json& object, const std::string& key) {
  const Json& value = at(object, {"metadata", "annotations", key});
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::vector<const Json*> containers_in(const Json& spec) {
  std::vector<const Json*> all;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : at(spec, {list})) all.push_back(&container);
  }
  return all;
}

std::uint64_t parse_memory(std::string_view quantity) {
  constexpr std::string_view kUnits[] = {"", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"};
  const std::string_view number = quantity.substr(0, quantity.find_last_of("0123456789.") + 1);
  const std::string_view unit = quantity.substr(number.size());
  if (number.empty() || number.find_first_not_of("0123456789.+eE") != std::string_view::npos ||
      (unit != "m" && std::ranges::count(kUnits, unit) == 0)) {
    fail(Code::kInvalid, "{} is not a Kubernetes quantity; write one like 8Gi or 500M", quote(quantity));
  }
  if (unit != "m") return parse_bytes(quantity);
  const std::uint64_t bytes = parse_integer<std::uint64_t>(number).value_or(0) / 1000;
  if (bytes < kMiB) fail(Code::kInvalid, "{} is in thousandths of a byte; write {}Mi", quote(quantity), number);
  return bytes;
}

std::string fraction_key(const std::string& container, std::string_view setting) {
  return text("nvidia.com/container.{}.{}", container, setting);
}

bool asks_for_fraction(const Json& pod, const std::string& container) {
  return annotation(pod, fraction_key(container, kFractionRequest)) ||
         annotation(pod, fraction_key(container, kFractionLimit));
}

}  // namespace tranche::cluster
