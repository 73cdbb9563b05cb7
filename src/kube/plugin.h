// The node's plugin. Once a second it works out what should be offered, and makes that so.
#pragma once

#include <csignal>

#include "kube/node/node_publisher.h"
#include "kube/node/slice_publisher.h"
#include "kube/node/surroundings.h"
#include "kube/node/sweep.h"
#include "kube/services/device_service.h"
#include "kube/services/dra_service.h"
#include "kube/services/nri_service.h"
#include "kube/services/status_service.h"

namespace tranche::kube {

class Plugin {
 public:
  // Until one of those signals, which must be blocked, and then it ends the process. Partitions stay.
  [[noreturn]] void run(const sigset_t& ending);

 private:
  using Checks = std::vector<model::Check>;

  void round(const Json& node);
  bool hear_daemon(Checks& checks);
  Catalogue make_offers(const Json& node, Checks& checks);
  void serve(const Catalogue& catalogue, Checks& checks);
  void report(const Checks& checks, const Json& node);
  void leave();

  Context context_;
  cluster::Mirror node_{context_.api, "/api/v1/nodes?fieldSelector=metadata.name%3D" + context_.site.node};
  SlicePublisher slices_{context_.api, context_.site.node};
  NodePublisher publisher_{context_.api, context_.site.node};
  StatusService status_{context_.site.listen, context_.site.state.socket()};
  DraService dra_{context_};
  std::map<std::string, DeviceService> resources_;
  NriService nri_{context_};

  std::vector<model::GpuReport> cards_;  // as the daemon last gave them
  std::vector<Lodging> lodgings_;        // likewise
  Clock::time_point heard_ = Clock::now();
  std::optional<Settings> settings_;  // the last that were valid, like the next
  std::optional<NvidiaConfig> nvidia_;
  Rivals rivals_;
  Json runtime_config_;
  Clock::time_point runtime_due_;
  bool has_fractions_ = false;
  std::string reported_;
};

}  // namespace tranche::kube
