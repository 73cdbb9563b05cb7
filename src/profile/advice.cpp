#include "profile/advice.h"

#include <algorithm>

#include "model/codec.h"
#include "model/json_text.h"
#include "profile/sizes.h"

namespace tranche::profile {
namespace {

using model::Isolation;
using policy::mig::Company;
using policy::mig::Portion;
using policy::mig::Workload;

// Alone on a card, its trust decides.
Isolation tier_of(const Company& company) {
  if (company.portions.size() == 1) return company.spot ? Isolation::kMig : Isolation::kAuto;
  return company.spot ? Isolation::kMigMps : Isolation::kMps;
}

// Rounded down, so that the requests of a company add up to no more than it has. One that is alone would then be a
// fraction short of its instance's last group.
Share request_for(const Company& company, unsigned sms, unsigned card_sms) {
  return company.portions.size() == 1 ? limit_for(sms, card_sms) : Share{sms * kWholeShare.basis_points / card_sms};
}

// What the daemon's configuration must say, or `apply` refuses the manifests.
std::vector<std::string> about_handing_over(const Request& request, const policy::mig::Division& division) {
  std::vector<std::string> divided;
  std::vector<std::string> whole;
  for (const Company& company : division.companies) {
    std::vector<std::string>& cards = company.spot ? divided : whole;
    if (const std::string& gpu = request.gpus.at(company.card); cards.empty() || cards.back() != gpu)
      cards.push_back(gpu);
  }
  std::vector<std::string> lines;
  if (!divided.empty()) {
    lines.push_back(text("To make the instances, a daemon of root's needs `mig: {{gpus: [{}]}}` in its configuration.",
                         join(divided, ", ")));
  }
  if (!whole.empty() && policy::mig::keeps_mig_mode(request.card)) {
    lines.push_back(text("Keep GPU {} out of MIG mode and out of mig.gpus, which turns it on for good on this model.",
                         join(whole, ", ")));
  }
  return lines;
}

std::string manifest_of(const Request& request, const Company& company, const Portion& portion) {
  const Workload& workload = request.workloads[portion.workload];
  model::Members gpus{{"select", request.gpus.at(company.card)}};
  if (company.spot) gpus.insert(gpus.end(), {{"profile", company.spot->profile->name}, {"start", company.spot->start}});
  const model::Json spec = model::object({{"memory", spell(Size(workload.memory_bytes))},
                                          {"compute", spell(request_for(company, portion.sms, request.card.sms))},
                                          {"trust", word(workload.trust)},
                                          {"isolation", word(tier_of(company))},
                                          {"gpus", model::object(gpus)}});
  return model::object({{"apiVersion", model::kApiVersion},
                        {"kind", "Partition"},
                        {"metadata", model::object({{"name", workload.name}, {"tenant", workload.tenant}})},
                        {"spec", spec}})
      .text;
}

}  // namespace

Advice describe(const Request& request, const policy::mig::Division& division) {
  Advice advice{.rows = {{"GPU", "INSTANCE", "TIER", "NAME", "TENANT", "MEMORY", "SMS", "SPEED"}}};
  std::vector<std::string> uncorrected;
  for (const Company& company : division.companies) {
    const std::string instance = company.spot ? text("{}@{}", company.spot->profile->name, company.spot->start) : "-";
    for (const Portion& portion : company.portions) {
      const Workload& workload = request.workloads[portion.workload];
      advice.manifests.push_back(manifest_of(request, company, portion));
      advice.rows.push_back({request.gpus.at(company.card), instance, word(tier_of(company)), workload.name,
                             workload.tenant, approximate(workload.memory_bytes), std::to_string(portion.sms),
                             rounded_percent(portion.speed)});
      if (tier_of(company) != Isolation::kAuto && !workload.curve.dram(portion.sms))
        uncorrected.push_back(workload.name);
    }
  }
  const unsigned used = division.companies.back().card + 1;
  advice.conclusions.push_back(
      text("The predicted speeds add up to {:.2f} on {} of {} {}, where taking turns gives about {}.",
           division.total_speed(), used, request.gpus.size(), request.gpus.size() == 1 ? "GPU" : "GPUs",
           std::min(request.gpus.size(), request.workloads.size())));
  if (std::ranges::any_of(division.companies, [](const Company& company) { return company.portions.size() > 1; })) {
    advice.conclusions.emplace_back("Partitions under one MPS server share memory bandwidth, cache and faults.");
  }
  if (!uncorrected.empty()) {
    advice.conclusions.push_back(
        text("Speeds may be lower than predicted, since DRAM use is unknown for {}.", join(uncorrected, ", ")));
  }
  for (std::string& line : about_handing_over(request, division)) advice.conclusions.push_back(std::move(line));
  if (request.simulated) advice.conclusions.emplace_back("Some profiles are from the simulated GPU.");
  return advice;
}

}  // namespace tranche::profile
