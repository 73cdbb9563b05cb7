#include "model/config.h"

#include <algorithm>

#include "base/account.h"
#include "base/error.h"
#include "base/file.h"
#include "model/codec.h"
#include "model/document.h"

namespace tranche::model {
namespace {

Size read_host_size(const Field& field) {
  const Size size = field.parse(parse_size);
  const auto* share = std::get_if<Share>(&size);
  if (share != nullptr && *share > kWholeShare) field.reject("it is at most 100% of the host's memory");
  return size;
}

}  // namespace

void read(const Field& field, GatewaySettings& gateway) {
  field.allow({"account", "maxBody", "maxConnections"});
  if (const auto account = field.find("account")) gateway.account = account->parse(parse_account_name);
  if (const auto body = field.find("maxBody")) {
    gateway.max_body_bytes = body->parse(parse_bytes);
    if (gateway.max_body_bytes < kMiB || gateway.max_body_bytes > kGiB) body->reject("it must be from 1Mi to 1Gi");
  }
  if (const auto count = field.find("maxConnections")) gateway.max_connections = count->integer(16U, 1'000'000U);
}

Config parse_config(const std::string& yaml, const std::string& source) {
  const Document document = Document::from_yaml(yaml, source);
  const Field root = document.root();
  root.allow({"tenants", "stopGrace", "borrowersWindow", "placement", "reserve", "mpsMultiUser", "cdiDirectory",
              "gateway", "suspendDrain", "suspendBudget", "suspendPinned", "suspendTurn", "zeroMemory",
              "sampleInterval", "historySize", "mig", "mps"});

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
  if (const auto drain = root.find("suspendDrain")) {
    config.suspend_drain = drain->parse(parse_duration);
    if (config.suspend_drain < 100ms || config.suspend_drain > kLongestSuspendDrain)
      drain->reject("it must be from 100ms to 5m");
  }
  if (const auto budget = root.find("suspendBudget")) config.suspend_budget = read_host_size(*budget);
  if (const auto pinned = root.find("suspendPinned")) config.suspend_pinned = read_host_size(*pinned);
  if (const auto turn = root.find("suspendTurn")) {
    config.suspend_turn = turn->parse(parse_duration);
    if (config.suspend_turn < 100ms || config.suspend_turn > 10min) turn->reject("it must be from 100ms to 10m");
  }
  if (const auto zero = root.find("zeroMemory")) config.zero_memory = zero->boolean();
  if (const auto interval = root.find("sampleInterval")) {
    config.sample_interval = interval->parse(parse_duration);
    if (config.sample_interval < 200ms || config.sample_interval > 10min)
      interval->reject("it must be from 200ms to 10m");
  }
  if (const auto size = root.find("historySize")) config.history_bytes = size->parse(parse_bytes);
  if (const auto shared = root.find("mpsMultiUser")) config.mps_multi_user = shared->boolean();
  if (const auto placement = root.find("placement")) config.placement = placement->parse(parse_word<Packing>);
  if (const auto reserve = root.find("reserve"); reserve && reserve->is_map()) {
    for (const auto& [gpus, size] : reserve->entries())
      config.reserves.push_back({gpus, size.parse(parse_size), size.place()});
  } else if (reserve) {
    config.reserves.push_back({std::nullopt, reserve->parse(parse_size), reserve->place()});
  }
  if (const auto directory = root.find("cdiDirectory")) {
    config.cdi_directory = directory->string();
    if (!config.cdi_directory->starts_with('/')) directory->reject("give an absolute path, such as /var/run/cdi");
  }
  if (const auto mig = root.find("mig")) {
    mig->allow({"gpus"});
    const Field gpus = (*mig)["gpus"];
    for (const Field& one : gpus.is_scalar() ? std::vector{gpus} : gpus.items())
      config.mig_gpus.push_back({one.string() != "all" ? std::optional(one.string()) : std::nullopt, one.place()});
  }
  if (const auto mps = root.find("mps")) read(*mps, config.mps);
  if (const auto gateway = root.find("gateway")) read(*gateway, config.gateway);
  if (const auto tenants = root.find("tenants")) {
    for (const auto& [name, spec] : tenants->entries()) {
      Tenant tenant = read_tenant_spec(spec);
      tenant.name = spec.blame([&key = name] { return parse_name(key); });
      tenant.source = Source::kConfig;
      if (tenant.name == kDefaultTenant) {
        config.tenants.front() = tenant;
      } else {
        config.tenants.push_back(tenant);
      }
    }
  }
  return config;
}

std::vector<std::uint64_t> reserves_on(const Config& config, const std::vector<Gpu>& gpus) {
  std::vector<std::uint64_t> reserves(gpus.size());
  for (const Reserve& reserve : config.reserves) {
    bool named = false;
    for (const Gpu& gpu : gpus) {
      if (reserve.gpus && !selects(*reserve.gpus, gpu)) continue;
      named = true;
      const auto* share = std::get_if<Share>(&reserve.size);
      const std::uint64_t bytes =
          share != nullptr ? share->of(gpu.usable_bytes) : std::get<std::uint64_t>(reserve.size);
      if (bytes > gpu.usable_bytes && gpu.obstacle.empty()) {
        fail(Code::kInvalid, "{}: {} is more than the {} of GPU {}", reserve.place, spell(reserve.size),
             approximate(gpu.usable_bytes), gpu.index);
      }
      reserves[gpu.index] = std::max(reserves[gpu.index], bytes);
    }
    if (!named) fail(Code::kInvalid, "{}: there is no such GPU; give an index, a UUID or a model", reserve.place);
  }
  return reserves;
}

std::vector<bool> handed_over(const Config& config, const std::vector<Gpu>& gpus) {
  std::vector<bool> handed(gpus.size());
  for (const Selector& selector : config.mig_gpus) {
    const auto named = [&](const Gpu& gpu) { return !selector.gpus || selects(*selector.gpus, gpu); };
    if (std::ranges::none_of(gpus, named))
      fail(Code::kInvalid, "{}: there is no such GPU; give all, an index, a UUID or a model", selector.place);
    for (const Gpu& gpu : gpus) handed[gpu.index] = handed[gpu.index] || named(gpu);
  }
  return handed;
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
