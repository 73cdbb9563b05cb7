// What a node offers to the scheduler, from its cards and the settings.
#pragma once

#include <algorithm>
#include <set>

#include "kube/plan/nvidia_config.h"
#include "model/host.h"

namespace tranche::kube {

// A card, or a MIG instance that is there or can be made.
struct Offer {
  struct Instance {
    std::string profile;
    std::string uuid;                        // of one that is there and somebody else's
    std::optional<model::MigProfile> shape;  // this and the next are of one that is made on demand
    unsigned start = 0;
  };

  model::Gpu gpu;
  std::optional<Instance> instance;
  std::string name;  // in DRA
  std::string id;    // in the device plugin
  Way way = Way::kDra;
  Strategy strategy = Strategy::kMps;
  unsigned clients = 1;
  bool report_only = false;
  std::string resource;  // empty in DRA
  bool one_at_most = false;
  std::uint64_t memory_bytes = 0;  // for all of its clients, in whole MiB
  unsigned sms = 0;
  unsigned card_sms = 0;
  bool overlaps = false;  // with other offers of its card
  bool healthy = true;

  // An annotated card is also one whole nvidia.com/gpu, which is how its scheduler counts and reserves cards.
  unsigned replicas() const { return way == Way::kDevicePlugin ? clients : way == Way::kAnnotations ? 1 : 0; }
  std::uint64_t replica_bytes() const { return down_to_mib(memory_bytes / replicas()); }
  Share compute() const { return {kWholeShare.basis_points * sms / std::max({card_sms, sms, 1U})}; }  // of the card
  std::string terms() const;  // by which the scheduler counts what it has given; they start with the card's UUID
};

struct Circumstances {
  std::optional<NvidiaConfig> nvidia;
  bool mig_is_managed = false;  // by NVIDIA's MIG manager
  bool offers_may_overlap = true;
  std::set<std::string> terms;  // on which pods have their GPUs now
};

struct Catalogue {
  std::vector<Offer> offers;
  std::vector<model::Check> checks;
  bool daemon_is_outdated = false;  // it was started with other cards handed over for MIG

  bool has(Way way) const;
};

// Whether Tranche is to make the card's MIG instances.
bool divides(const Settings& settings, const model::Gpu& gpu, bool mig_is_managed);

Catalogue make_catalogue(const std::vector<model::GpuReport>& cards, const Settings& settings,
                         const Circumstances& circumstances);

}  // namespace tranche::kube
