// The kubelet's device plugin for one resource. Allocate names no pod and cannot be retried, so it only names a CDI
// device. The partition is made just before each start of the container, when PodResources knows whose it is.
#pragma once

#include <atomic>

#include "base/guarded.h"
#include "kube/node/context.h"
#include "kube/services/rpc.h"

namespace tranche::kube {

class DeviceService {
 public:
  DeviceService(Context& context, std::string resource) : context_(context), resource_(std::move(resource)) {}

  // Lists the resource's present offers, and registers again with a kubelet that has restarted.
  model::Check sync();

  // In place of sync(), while another plugin has the resource. The kubelet knows plugins by their resources, so it
  // would take a new list for that one's, and the end of this connection for the end of that one's.
  void stand_by() { displaced_ = true; }

 private:
  void listen(const std::string& socket);
  void stream_devices(RpcServer::Replies& replies);
  std::string allocate(const std::string& request) const;
  std::string pre_start(const std::string& request);

  Context& context_;
  const std::string resource_;
  Guarded<std::string> listing_;
  bool displaced_ = false;
  std::atomic<unsigned> watchers_ = 0;
  std::optional<RpcServer> server_;
};

}  // namespace tranche::kube
