#include "policy/mig/known_cards.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "policy/sizing/card_models.h"
#include "policy/sizing/observations.h"

namespace tranche::policy::mig {
namespace {

constexpr unsigned kUsualGroupSize = 8;
constexpr unsigned kPcieHopperSms = 114;

// By the first word of a model.
constexpr std::array<std::pair<std::string_view, unsigned>, 17> kSmsOfModel{{
    {"a100", 108},
    {"a800", 108},
    {"a30", 56},
    {"h100", 132},
    {"h800", 132},
    {"gh200", 132},
    {"h200", 132},
    {"b200", 148},
    {"l4", 58},
    {"l40", 142},
    {"l40s", 142},
    {"a10", 72},
    {"a10g", 80},
    {"a40", 84},
    {"t4", 40},
    {"v100", 80},
    {"a6000", 84},
}};

bool is_ampere(const sizing::CardModel& model) { return model.words.starts_with('a'); }

const sizing::CardModel* model_named(std::string_view name) {
  // The simulated GPU's names, such as a100-40, leave the unit out.
  const bool bare_size = name.ends_with("-40") || name.ends_with("-80");
  return sizing::find_card_model(text("{}{}", name, bare_size ? "gb" : ""), sizing::kUnknown);
}

// Slices differ in size from Hopper on. Where a card's are not listed, each is taken to be as small as one can be.
unsigned sms_of_profile(unsigned card_sms, const sizing::CardModel& model, std::size_t index) {
  constexpr std::array<unsigned, 6> kHopper{16, 26, 32, 60, 64, 132};
  const unsigned slices = model.profiles[index].compute_slices;
  if (card_sms == kHopper.back() && model.profiles.size() == kHopper.size()) return kHopper.at(index);
  if (is_ampere(model)) return 14 * slices;
  return index + 1 == model.profiles.size() ? card_sms : card_sms / 16 * 2 * slices;
}

model::MigProfiles profiles_of(const sizing::CardModel& model, unsigned card_sms) {
  model::MigProfiles profiles;
  for (const sizing::MigProfile& listed : model.profiles) {
    model::MigProfile profile{.name = std::string(listed.name),
                              .compute_slices = listed.compute_slices,
                              .memory_slices = listed.memory_slices,
                              .sms = sms_of_profile(card_sms, model, profiles.size()),
                              .usable_bytes = static_cast<std::uint64_t>(listed.memory_mib) * kMiB};
    for (unsigned start = 0; start + listed.compute_slices <= model.profiles.back().compute_slices;
         start += listed.memory_slices) {
      profile.starts.push_back(start);
    }
    profile.most = profile.starts.size();
    profiles.push_back(std::move(profile));
  }
  return profiles;
}

}  // namespace

std::optional<CardType> known_card(std::string_view name) {
  const sizing::CardModel* model = model_named(name);
  if (model == nullptr) return std::nullopt;
  const std::string_view family = model->words.substr(0, model->words.find(' '));
  const auto listed = std::ranges::find_if(kSmsOfModel, [&](const auto& entry) { return entry.first == family; });
  if (listed == kSmsOfModel.end()) return std::nullopt;
  const bool pcie_hopper =
      (model->words == "h100" || model->words == "h800") && lower(name).find("pcie") != std::string::npos;
  const unsigned sms = pcie_hopper ? kPcieHopperSms : listed->second;
  return CardType{std::string(name), sms, kUsualGroupSize, static_cast<std::uint64_t>(model->memory_mib) * kMiB,
                  profiles_of(*model, sms)};
}

bool keeps_mig_mode(const CardType& card) {
  const sizing::CardModel* model = model_named(card.model);
  return model != nullptr && !model->profiles.empty() && is_ampere(*model);
}

model::MigProfiles known_profiles(const model::Gpu& gpu) {
  const sizing::CardModel* model = sizing::find_card_model(gpu.model, static_cast<float>(gpu.usable_bytes) / kMiB);
  return model != nullptr ? profiles_of(*model, gpu.layout.sms) : model::MigProfiles{};
}

}  // namespace tranche::policy::mig
