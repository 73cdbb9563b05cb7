// Keeps the node's ResourceSlices as they should be, and writes only what differs.
#pragma once

#include "cluster/mirror.h"
#include "kube/plan/slices.h"

namespace tranche::kube {

class SlicePublisher {
 public:
  SlicePublisher(const cluster::ApiServer& api, const std::string& node);

  const Gates& gates() const { return gates_; }

  // A server drops the fields of a gate that is off, and says nothing. So each slice is first tried in a dry run and
  // read back. If that changes gates(), this returns false and publishes nothing: the offers must be made again.
  bool publish(const std::vector<Offer>& offers, const Json& node);

 private:
  void begin();

  const cluster::ApiServer& api_;
  const std::string node_;
  cluster::Mirror mirror_;
  std::optional<bool> served_;  // whether the cluster has DRA
  Gates gates_;
  std::map<std::string, Json> read_back_;  // by the text of a spec, as the server spells it
};

}  // namespace tranche::kube
