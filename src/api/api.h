// The routes under /api/v1, and who may use them. api/openapi.yaml describes them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/system_log.h"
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
    model::AuditRecord& record;  // of this call, for the route to add to
  };
  struct Route {
    std::string method;
    std::string path;
    std::vector<std::string> parameters;  // that its query may have
    std::function<http::Response(const Call&)> handle;
    std::string action = {};  // in the audit log; empty for a route that only reads
  };

  void add_host_routes(control::Control& control, const control::Machine& machine, std::function<void()> exit);
  void add_partition_routes(control::Control& control);
  http::Response route(const http::Request& request, model::AuditRecord& record);

  // Makes a change to the partition that the call's record names, and throws unless that record is committed.
  model::Partition audited(const Call& call, const std::function<model::Partition()>& change);
  // For what must work on a full disk too. The record is then written once there is room.
  void audit_if_possible(const model::AuditRecord& record);
  void audit_refusal(const http::Request& request, model::AuditRecord record, const Error& error);

  store::Store& store_;
  SystemLog system_log_;
  std::vector<Route> routes_;
};

}  // namespace tranche::api
