// A model of card, as far as dividing it goes, and what is known of models that cannot be asked.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/gpu.h"
#include "model/mig.h"

namespace tranche::policy::mig {

struct CardType {
  std::string model;
  unsigned sms = 0;
  unsigned group_size = 0;  // of the SMs in a fence
  std::uint64_t usable_bytes = 0;
  model::MigProfiles profiles;  // empty without MIG
};

// By a name such as "h100" or "NVIDIA A100-SXM4-40GB".
std::optional<CardType> known_card(std::string_view name);

// Whether it is in MIG mode for as long as it is handed over, since a change of mode takes a reset.
bool keeps_mig_mode(const CardType& card);

// For a card whose profiles NVML does not give. Empty if its model is unknown or has no MIG.
model::MigProfiles known_profiles(const model::Gpu& gpu);

}  // namespace tranche::policy::mig
