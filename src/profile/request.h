// The file that `advise -f` reads: some equal cards, and the workloads to divide them among.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/document.h"
#include "policy/mig/sharing.h"

namespace tranche::profile {

struct Request {
  policy::mig::CardType card;
  std::vector<std::string> gpus;  // an index or a UUID for each card
  std::vector<policy::mig::Workload> workloads;
  bool simulated = false;  // some profile is
  std::vector<std::string> warnings;
};

using Loader = std::function<model::Document(const std::string& path)>;

// The profiles that it names are relative to the file.
Request read_request(const std::string& path, const Loader& load);

}  // namespace tranche::profile
