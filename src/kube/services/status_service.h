// The plugin's TCP port: /healthz for the kubelet, and the daemon's /metrics for Prometheus. It changes nothing.
#pragma once

#include "base/guarded.h"
#include "http/service.h"

namespace tranche::kube {

// It must last as long as the process.
class StatusService final : public http::Service {
 public:
  StatusService(const std::string& listen, std::string daemon_socket);

  void set_trouble(std::string trouble) { trouble_.set(std::move(trouble)); }  // empty while it is ready

  std::optional<http::Response> screen(const http::Request& head) override;
  http::Response answer(const http::Request& request) override;
  http::Response refuse(const http::Peer& peer, int status, const std::string& message) override;

 private:
  const std::string daemon_socket_;
  Guarded<std::string> trouble_{"it is starting"};
};

}  // namespace tranche::kube
