// The routes under /api/v1, and who may use them. api/openapi.yaml describes them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "control/control.h"
#include "http/server.h"

namespace tranche::api {

class Api final : public http::Service {
 public:
  // `exit` is called once a shutdown has been answered.
  Api(control::Control& control, const control::Machine& machine, std::function<void()> exit);

  http::Response answer(const http::Request& request) override;
  http::Response refuse(int status, const std::string& message) override;

 private:
  struct Call {
    const http::Request& request;
    std::string name;  // what stood for the route's {name}
    std::map<std::string, std::string> query;
  };
  struct Route {
    std::string method;
    std::string path;
    std::vector<std::string> parameters;  // that its query may have
    std::function<http::Response(const Call&)> handle;
  };

  void add_host_routes(control::Control& control, const control::Machine& machine, std::function<void()> exit);
  void add_partition_routes(control::Control& control);
  http::Response route(const http::Request& request);

  std::vector<Route> routes_;
};

}  // namespace tranche::api
