// Takes a report's advice to a cluster's Deployments and StatefulSets.
#pragma once

#include "model/rightsizing.h"
#include "rightsize/report.h"

namespace tranche::rightsize {

struct PatchOptions {
  bool lower_limits = false;
  std::optional<model::DailyWindow> apply_within;  // only to workloads that have opted in
  bool as_json = false;
};

struct Patched {
  std::string output;
  std::vector<std::string> notes;  // why workloads have no patch
  bool failed = false;
};

// The process must ignore SIGPIPE.
Patched patch_workloads(const Report& report, const PatchOptions& options);

}  // namespace tranche::rightsize
