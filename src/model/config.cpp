#include "model/config.h"

#include "base/error.h"
#include "base/file.h"
#include "model/codec.h"
#include "model/document.h"

namespace tranche::model {

Config parse_config(const std::string& yaml, const std::string& source) {
  const Document document = Document::from_yaml(yaml, source);
  const Field root = document.root();
  root.allow({"tenants", "stopGrace", "borrowersWindow"});

  Config config;
  config.yaml = yaml;
  if (const auto grace = root.find("stopGrace")) {
    config.stop_grace = grace->parse(parse_duration);
    if (config.stop_grace > kLongestStopGrace) grace->reject("a grace period is at most 10m");
  }
  if (const auto window = root.find("borrowersWindow")) {
    config.borrowers_window = window->parse(parse_duration);
    if (config.borrowers_window < 1ms || config.borrowers_window > 1s) window->reject("a window is from 1ms to 1s");
  }
  if (const auto tenants = root.find("tenants")) {
    for (const auto& [name, spec] : tenants->entries()) {
      Tenant tenant = read_tenant_spec(spec);
      tenant.name = spec.blame([&key = name] { return parse_name(key); });
      if (tenant.name == kDefaultTenant) {
        config.tenants.front() = tenant;
      } else {
        config.tenants.push_back(tenant);
      }
    }
  }
  return config;
}

Config read_config(const std::string& path) {
  constexpr std::size_t kLargest = 1U << 20U;
  const auto yaml = read_file(path, kLargest + 1);
  if (!yaml) {
    const std::string cause = errno_text();
    fail(Code::kInvalid, "cannot read the configuration {}: {}", quote(path), cause);
  }
  if (yaml->size() > kLargest) fail(Code::kInvalid, "{} is over 1 MiB, too large for a configuration", quote(path));
  return parse_config(*yaml, path);
}

}  // namespace tranche::model
