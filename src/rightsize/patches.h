// The changes that take a Kubernetes workload to its advice.
#pragma once

#include <functional>

#include "cluster/objects.h"
#include "policy/sizing/advice.h"

namespace tranche::rightsize {

// A Deployment's or a StatefulSet's.
struct Patch {
  std::string resource;  // deployments or statefulsets
  std::string space;
  std::string name;
  std::string version;
  bool opted_in = false;
  std::vector<std::string> changes;  // like "memory 20Gi -> 5Gi"
  cluster::Json patch;               // a strategic merge patch
  cluster::Json claim_template;      // to be made first, since a template cannot change; or null
  std::string outcome;               // if it was to be applied
  bool failed = false;
};

// By a namespace and a name.
using FindTemplate = std::function<std::optional<cluster::Json>(const std::string&, const std::string&)>;

// Nothing if its sizes are within a tenth of the advice, since a change restarts its pods. An Error says why it cannot
// be patched. `advice` is for each model that it ran on.
std::optional<Patch> patch_for(const cluster::Json& workload, const std::string& resource,
                               const std::vector<const policy::sizing::Advice*>& advice, bool lower_limits,
                               const FindTemplate& find_template);

// Commands for a shell, and the same as data.
std::string patches_as_commands(const std::vector<Patch>& patches);
std::string patches_as_json(const std::vector<Patch>& patches, const std::vector<std::string>& notes);

}  // namespace tranche::rightsize
