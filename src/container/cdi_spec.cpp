#include "container/cdi_spec.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace tranche::container {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kKind = "tranche/partition";

// A runtime refuses a version that is newer than itself. This is the first in which a name may start with a digit.
constexpr const char* kCdiVersion = "0.5.0";

// With its numbers, the host need not have the file, as where the driver runs in a container.
Json device_node(const std::string& path) {
  Json node = Json::object({{"path", path}});
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISCHR(status.st_mode))
    node.update({{"type", "c"}, {"major", major(status.st_rdev)}, {"minor", minor(status.st_rdev)}});
  return node;
}

Json to_json(const Edits& edits) {
  Json json = Json::object();
  for (const auto& [name, value] : edits.environment) json["env"].push_back(text("{}={}", name, value));
  for (const std::string& path : edits.devices) json["deviceNodes"].push_back(device_node(path));
  for (const model::Mount& mount : edits.mounts) {
    json["mounts"].push_back({{"hostPath", mount.host_path},
                              {"containerPath", mount.container_path},
                              {"type", "bind"},
                              {"options", {"bind", mount.read_only ? "ro" : "rw", "nosuid", "nodev"}}});
  }
  return json;
}

}  // namespace

std::string device_name(const std::string& partition) { return text("{}={}", kKind, partition); }

std::string spec_file(const std::string& partition) { return text("{}{}{}", kSpecPrefix, partition, kSpecSuffix); }

std::string cdi_spec(const std::string& partition, const Edits& edits) {
  const Json device{{"name", partition}, {"containerEdits", to_json(edits)}};
  try {
    return Json{{"cdiVersion", kCdiVersion}, {"kind", kKind}, {"devices", Json::array({device})}}.dump(2) + "\n";
  } catch (const Json::type_error&) {
    fail(Code::kInvalid, "a path that {} needs is not UTF-8, which CDI cannot express; rename it", partition);
  }
}

bool mounts_from(const std::string& spec, const std::string& directory) {
  std::string start = "\"hostPath\": " + Json(directory + "/").dump(-1, ' ', false, Json::error_handler_t::replace);
  start.pop_back();  // the closing quote
  return spec.find(start) != std::string::npos;
}

}  // namespace tranche::container
