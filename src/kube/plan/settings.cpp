#include "kube/plan/settings.h"

namespace tranche::kube {
namespace {

std::string parse_mig_setting(const std::string& spelling) {
  if (spelling == kNoMig || spelling == kAnyMig) return spelling;
  const model::MigName name = model::parse_mig_name(spelling);
  if (name.slices) fail(Code::kInvalid, "a compute instance shares its memory; name a profile, like {}", name.profile);
  return name.profile;
}

Sharing read_sharing(const model::Field& field, Sharing sharing) {
  if (const auto way = field.find("way")) sharing.way = way->parse(model::parse_word<Way>);
  if (const auto strategy = field.find("strategy")) sharing.strategy = strategy->parse(model::parse_word<Strategy>);
  if (const auto clients = field.find("clients")) sharing.clients = clients->integer(1U, kMostClients);
  if (const auto mig = field.find("mig")) sharing.mig = mig->parse(parse_mig_setting);
  if (const auto report_only = field.find("reportOnly")) sharing.report_only = report_only->boolean();
  if (sharing.mig == kAnyMig && sharing.way != Way::kDra)
    field.reject("mig: any needs way: dra; for the device plugin, name one profile, like 1g.10gb");
  if (sharing.mig != kNoMig && sharing.way == Way::kAnnotations)
    field.reject("the annotations share whole cards; set mig: none, or choose another way");
  return sharing;
}

}  // namespace

Sharing Settings::sharing_of(const model::Gpu& gpu) const {
  Sharing found = sharing;
  for (const Override& one : overrides) {
    if (model::selects(one.gpus, gpu)) found = one.sharing;
  }
  return found;
}

Settings parse_settings(const std::string& yaml, const std::string& source) {
  const auto document = model::Document::from_yaml(yaml, source);
  const model::Field root = document.root();
  root.allow({"sharing", "overrides", "nvidiaConfig", "nvidiaConfigKey", "countCards"});
  std::vector<std::string_view> keys{"way", "strategy", "clients", "mig", "reportOnly"};
  Settings settings;
  if (const auto sharing = root.find("sharing")) {
    sharing->allow(keys);
    settings.sharing = read_sharing(*sharing, {});
  }
  keys.emplace_back("gpus");
  if (const auto overrides = root.find("overrides")) {
    for (const model::Field& one : overrides->items()) {
      one.allow(keys);
      settings.overrides.push_back({one["gpus"].string(), read_sharing(one, settings.sharing)});
    }
  }
  if (const auto path = root.find("nvidiaConfig")) settings.nvidia_config = path->string();
  if (const auto key = root.find("nvidiaConfigKey")) settings.nvidia_config_key = key->string();
  if (const auto counts = root.find("countCards")) settings.counts_cards = counts->boolean();
  return settings;
}

}  // namespace tranche::kube
