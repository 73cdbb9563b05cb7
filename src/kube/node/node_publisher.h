// Keeps the Node's labels and conditions, and writes only what differs.
#pragma once

#include "cluster/api_server.h"
#include "kube/plan/labels.h"

namespace tranche::kube {

class NodePublisher {
 public:
  NodePublisher(const cluster::ApiServer& api, std::string node) : api_(api), node_(std::move(node)) {}

  // A label that somebody else has changed since is left to them, so that two publishers never fight. It returns those.
  std::vector<std::string> publish_labels(const Labels& labels, const cluster::Json& node);

  // TrancheReady, and on a node with `fractions` what KAI waits for. No checks at all removes them.
  void publish_conditions(const std::vector<model::Check>& checks, bool fractions, const cluster::Json& node);

 private:
  void tell_kai();

  const cluster::ApiServer& api_;
  const std::string node_;
  std::optional<Labels> labels_;  // as they were last written, like the next
  std::optional<cluster::Json> conditions_;
  Clock::time_point kai_due_;
};

bool any_failed(const std::vector<model::Check>& checks);

}  // namespace tranche::kube
