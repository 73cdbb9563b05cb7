// Keeps the partitions in step with the pods: it releases those of pods that have gone, resizes by annotations, passes
// the daemon's warnings on, and lets a new pod of MPS in. While nothing changes it asks the API server nothing.
#pragma once

#include "kube/node/context.h"
#include "kube/node/released_claims.h"

namespace tranche::kube {

class Sweep {
 public:
  struct Services {
    std::function<bool(const Lodging&)> kubelet_holds;  // its replicas are still down to its pod
    std::function<void(const Json& claim)> prepare;
  };
  Sweep(Context& context, Services services)
      : context_(context), services_(std::move(services)), released_claims_(context.site.state.plugin_releases()) {}

  void run();

 private:
  void tend(const Lodging& lodging, const cluster::Objects& pods);
  void follow_claim(Lodging lodging, const cluster::Objects& pods);
  void follow_annotations(const Lodging& lodging, const Json& pod);
  bool is_about_to_be_killed(const Lodging& lodging, const Json& pod, const cluster::Objects& pods);
  void release(const Lodging& lodging);
  void restore_claims(const cluster::Objects& pods);
  void relay_warnings(const std::vector<Lodging>& lodgings, const cluster::Objects& pods);
  void renew_mps(const cluster::Objects& pods);

  Context& context_;
  const Services services_;
  std::uint64_t last_event_ = 0;
  std::map<std::string, std::future<void>> releases_;   // under way, by the partition's uid
  std::map<std::string, Clock::time_point> held_back_;  // by uid: when a resize that was refused is tried again
  std::map<std::string, Clock::time_point> deleted_;    // by the pod's uid: when that was first seen
  ReleasedClaims released_claims_;
};

}  // namespace tranche::kube
