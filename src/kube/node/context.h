// What the plugin's services and its sweep have in common. For any thread.
#pragma once

#include <set>

#include "base/guarded.h"
#include "base/worker.h"
#include "cluster/mirror.h"
#include "kube/node/lodgings.h"
#include "kube/node/site.h"

namespace tranche::kube {

class Context {
 public:
  std::vector<Offer> offers() const { return offers_.get(); }
  void set_offers(std::vector<Offer> offers) { offers_.set(std::move(offers)); }

  // From the mirror, or else from the server. Nothing if it has gone, or another has its name.
  std::optional<Json> pod(const std::string& space, const std::string& name, const std::string& uid) const;

  // Gives the pod an event, once for each message, trying for some minutes. This does not block.
  void warn(const Json& pod, const std::string& reason, const std::string& message);

  // Provides them, and tells the pod of the settings that could not be honoured.
  void provide(const std::vector<Lodging>& wanted, const Json& pod, const std::vector<std::string>& warnings,
               Duration patience);

  const Site site;
  const cluster::ApiServer api = cluster::ApiServer::connect();
  const client::Client daemon{site.state.socket()};
  Lodgings lodgings{daemon};
  cluster::Mirror pods{api, "/api/v1/pods?fieldSelector=spec.nodeName%3D" + site.node};

 private:
  void tell(const Json& event, Duration pause);

  Guarded<std::vector<Offer>> offers_;
  std::mutex mutex_;  // for the next
  std::set<std::string> told_;
  Worker teller_{"events"};
};

// Whether none of its containers will run again.
bool has_ended(const Json& pod);

// Whether a pod that has not ended, and is not being deleted, uses the claim.
bool is_needed(const cluster::Objects& pods, const std::string& space, const std::string& claim);

}  // namespace tranche::kube
