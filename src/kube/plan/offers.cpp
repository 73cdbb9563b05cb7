#include "kube/plan/offers.h"

#include <algorithm>

#include "policy/card.h"

namespace tranche::kube {
namespace {

using model::Verdict;

// The scheduler must never promise what admission would refuse. This leaves each client room for two contexts.
std::uint64_t shareable(std::uint64_t bytes, unsigned clients) {
  return down_to_mib(minus(bytes, policy::kMpsServerBytes + (2 * clients + 1) * policy::kContextOverheadBytes));
}

Offer in_instance(Offer card, Offer::Instance instance, const std::string& place, std::uint64_t bytes, unsigned sms) {
  card.name = text("{}-mig-{}-{}", card.name, model::name_from(join(split(instance.profile, "."), "")), place);
  card.id = instance.shape ? text("{}/{}/{}", card.id, instance.profile, place) : instance.uuid;
  card.instance = std::move(instance);
  card.memory_bytes = bytes;
  card.sms = sms;
  return card;
}

// Compute instances share their GPU instance's memory, so of one with several only the first is offered.
std::vector<Offer> as_they_are(const Offer& card, const model::MigCard& mig) {
  std::vector<Offer> offers;
  for (const model::GpuInstance& whole : mig.instances) {
    if (whole.parts.empty()) continue;
    const model::Instance instance = instance_of(mig, whole, whole.parts.front());
    offers.push_back(
        in_instance(card, {instance.name(), instance.uuid}, text("id{}", whole.id), whole.usable_bytes, instance.sms));
  }
  if (offers.empty()) fail(Code::kRefused, "its GPU instances have no compute instances; make one in each");
  return offers;
}

std::vector<Offer> on_demand(const Offer& card, const model::MigCard& mig, std::string wanted, bool may_overlap) {
  if (wanted == kAnyMig && !may_overlap && !mig.profiles.empty()) wanted = mig.profiles.front().name;
  std::vector<Offer> offers;
  std::vector<std::string> names;
  for (const model::MigProfile& profile : mig.profiles) {
    names.push_back(profile.name);
    if (wanted != kAnyMig && wanted != profile.name) continue;
    unsigned first_free = 0;
    for (const unsigned start : profile.starts) {
      if (wanted != kAnyMig && (start < first_free || offers.size() == profile.most)) continue;
      first_free = start + profile.memory_slices;
      offers.push_back(in_instance(card, {profile.name, "", profile, start}, std::to_string(start),
                                   profile.usable_bytes, profile.sms));
      offers.back().overlaps = wanted == kAnyMig;
    }
  }
  if (offers.empty()) fail(Code::kRefused, "it has no MIG profile {}, but [{}]", wanted, join(names, ", "));
  return offers;
}

std::vector<Offer> devices_of(const model::GpuReport& report, const Sharing& sharing, bool to_divide,
                              bool may_overlap) {
  const model::Gpu& gpu = report.gpu;
  const unsigned sms = report.mig && report.mig->enabled ? report.mig->sms() : gpu.layout.sms;
  const Offer card{.gpu = gpu,
                   .name = text("gpu-{}", gpu.index),
                   .id = gpu.uuid,
                   .way = sharing.way,
                   .memory_bytes = minus(gpu.usable_bytes, report.set_aside_bytes),
                   .sms = sms,
                   .card_sms = sms,
                   .healthy = gpu.obstacle.empty()};
  if (!to_divide && !(report.mig && report.mig->enabled)) return {card};
  if (!report.mig) fail(Code::kRefused, "it has no MIG; set mig: none for its model in the chart's overrides");
  const model::MigCard& mig = *report.mig;
  if (sharing.way == Way::kAnnotations)
    fail(Code::kRefused, "it is in MIG mode, and the annotations share whole cards");
  const bool has_others = std::ranges::count(mig.instances, model::Origin::kForeign, &model::GpuInstance::origin) > 0;
  if (to_divide && !has_others) {
    if (!mig.obstacle.empty()) fail(Code::kRefused, "no MIG instances can be made, since {}", mig.obstacle);
    return on_demand(card, mig, sharing.mig, may_overlap);
  }
  if (mig.instances.empty()) fail(Code::kRefused, "it is in MIG mode and has no instances; make some, or set mig");
  return as_they_are(card, mig);
}

void follow_nvidia(const NvidiaConfig& config, Offer& offer) {
  if (offer.instance && config.mixed_mig) {
    offer.resource = "nvidia.com/mig-" + join(split(offer.instance->profile, "+"), ".");
  }
  const auto replicas = config.replicas.find(offer.resource);
  offer.clients = replicas != config.replicas.end() ? replicas->second : 1;
  offer.strategy = config.strategy;
  offer.one_at_most = offer.clients > 1 && config.one_at_most;
  if (offer.clients > 1 && config.rename) offer.resource += ".shared";
}

void share_out(const Sharing& sharing, const std::optional<NvidiaConfig>& nvidia, Offer& offer) {
  const bool by_replicas = sharing.way == Way::kDevicePlugin;
  offer.strategy = sharing.strategy;
  offer.clients = offer.instance && !by_replicas ? 1 : sharing.clients.value_or(by_replicas ? 1 : kMostClients);
  offer.report_only = sharing.report_only && by_replicas;
  if (sharing.way != Way::kDra) offer.resource = kGpuResource;
  if (by_replicas && nvidia) follow_nvidia(*nvidia, offer);
  // MPS in an instance is for one tenant, and the kubelet hands replicas to any namespace.
  if (offer.instance) offer.strategy = Strategy::kTimeSlicing;
  offer.memory_bytes = shareable(offer.memory_bytes, offer.clients);
  if (offer.memory_bytes < offer.clients * kMiB) fail(Code::kRefused, "its reserve leaves no memory for its clients");
}

std::string describe(const std::vector<Offer>& offers) {
  const Offer& first = offers.front();
  std::string line = text("offered by {}", word(first.way));
  if (first.instance) line += text(", as {} MIG devices", offers.size());
  if (first.clients > 1) line += text(", to {} clients by {}", first.clients, word(first.strategy));
  if (first.way == Way::kDevicePlugin) {
    line += text(", as {} with {} each{}", first.resource, approximate(first.replica_bytes()),
                 first.report_only ? ", which is only reported" : "");
  }
  return line;
}

// The scheduler counts anew under new terms, and would hand out what pods of the old ones still have.
void hold_back_if_changed(const std::set<std::string>& terms, std::vector<Offer>& offers, model::Check& check) {
  const auto has_changed = [&](const std::string& old) {
    return old.starts_with(offers.front().gpu.uuid + " ") && std::ranges::count(offers, old, &Offer::terms) == 0;
  };
  if (std::ranges::none_of(terms, has_changed)) return;
  for (Offer& offer : offers) offer.healthy = false;
  check = {check.name, Verdict::kWarning, "withdrawn until the pods from its earlier settings have ended; then "};
}

}  // namespace

std::string Offer::terms() const {
  return text("{} {}{}", gpu.uuid, word(way), way == Way::kDevicePlugin ? text(" {} {}", resource, clients) : "");
}

bool Catalogue::has(Way way) const { return std::ranges::count(offers, way, &Offer::way) > 0; }

bool divides(const Settings& settings, const model::Gpu& gpu, bool mig_is_managed) {
  return !mig_is_managed && settings.sharing_of(gpu).mig != kNoMig;
}

Catalogue make_catalogue(const std::vector<model::GpuReport>& cards, const Settings& settings,
                         const Circumstances& circumstances) {
  Catalogue catalogue;
  for (const model::GpuReport& report : cards) {
    const Sharing sharing = settings.sharing_of(report.gpu);
    const bool to_divide = divides(settings, report.gpu, circumstances.mig_is_managed);
    model::Check check{text("GPU {} in Kubernetes", report.gpu.index)};
    try {
      if (report.mig && report.mig->handed_over != to_divide) {
        catalogue.daemon_is_outdated = true;
        fail(Code::kRefused,
             "its MIG setting has changed, which takes effect once no pod here has a GPU; drain the node");
      }
      std::vector<Offer> offers = devices_of(report, sharing, to_divide, circumstances.offers_may_overlap);
      for (Offer& offer : offers) {
        share_out(sharing, circumstances.nvidia, offer);
        if (offer.way == Way::kAnnotations && !settings.counts_cards) offer.resource.clear();
      }
      hold_back_if_changed(circumstances.terms, offers, check);
      check.detail += describe(offers);
      if (sharing.mig != kNoMig && !to_divide) check.detail += "; its MIG layout is left to NVIDIA's MIG manager";
      catalogue.offers.insert(catalogue.offers.end(), offers.begin(), offers.end());
    } catch (const Error& error) {
      check = {check.name, Verdict::kWarning, text("not offered: {}", error.what())};
    }
    if (!report.gpu.obstacle.empty()) check = {check.name, Verdict::kWarning, "withdrawn: " + report.gpu.obstacle};
    catalogue.checks.push_back(std::move(check));
  }
  if (circumstances.nvidia && !circumstances.nvidia->unused.empty()) {
    catalogue.checks.push_back({"NVIDIA's configuration", Verdict::kWarning,
                                "these have no effect: " + join(circumstances.nvidia->unused, "; ")});
  }
  return catalogue;
}

}  // namespace tranche::kube
