// The routes for the daemon itself, its GPUs and its records.
#include <unistd.h>

#include <algorithm>

#include "api/api.h"
#include "api/event_stream.h"
#include "control/checks.h"
#include "telemetry/activity.h"

namespace tranche::api {
namespace {

// The full checks start MPS for the daemon's own account, which could keep it from the accounts that have work.
std::vector<model::Check> checks_for_a_tenant(const Caller& caller, const std::vector<model::GpuReport>& reports) {
  using model::Verdict;
  std::vector<model::Check> checks{
      {"access", Verdict::kOk,
       text("as tenant {}, with {}", join({caller.tenants.begin(), caller.tenants.end()}, " and "),
            caller.account ? "the account " + *caller.account : "no account")}};
  for (const model::GpuReport& report : reports) {
    const model::Gpu& gpu = report.gpu;
    const bool ready = gpu.obstacle.empty();
    checks.push_back(
        {text("GPU {}", gpu.index), ready ? Verdict::kOk : Verdict::kFailed,
         ready ? text("{}, {} unreserved", gpu.model, approximate(report.unreserved_bytes)) : gpu.obstacle});
  }
  checks.push_back({"MPS", Verdict::kWarning, "not tried, since only an admin may; a `run` says if it goes without"});
  return checks;
}

}  // namespace

void Api::add_host_routes(const control::Machine& machine, std::function<void()> exit) {
  const auto host = [&](const Call&) {
    return reply(model::Host{TRANCHE_VERSION, getpid(), machine.driver().simulate});
  };

  const auto gpus = [&](const Call& call) {
    std::vector<model::GpuReport> reports = control_.gpus();
    if (const auto selector = call.parameter("select")) {
      std::erase_if(reports, [&](const model::GpuReport& report) { return !selects(*selector, report.gpu); });
      if (reports.empty())
        fail(Code::kNotFound, "there is no GPU matching {}; see `tranche get gpus`", quote(*selector));
    }
    if (!call.flag("quick")) telemetry::measure_activity(machine.nvml(), reports);
    return reply(call.view.of(std::move(reports)));
  };

  const auto config = [this](const Call&) { return reply(control_.config()); };

  const auto events = [this](const Call& call) {
    return reply(call.view.of(control_.events(call.parameter("partition"), call.integer("after").value_or(0))));
  };

  const auto stream = [this](const Call& call) { return stream_events(call, control_, doorkeeper_); };

  const auto audit = [this](const Call& call) {
    const auto after = call.integer("after");
    const std::int64_t limit = call.integer("limit").value_or(model::kLargestAuditPage);
    if (limit < 1 || limit > model::kLargestAuditPage) {
      fail(Code::kInvalid, "limit={} is not from 1 to {}", limit, model::kLargestAuditPage);
    }
    return http::Response{.body = model::encode_audit(store_.audit_page(after, limit))};
  };

  const auto checks = [&](const Call& call) {
    if (!call.caller.admin) return reply(checks_for_a_tenant(call.caller, control_.gpus()));
    const std::vector<model::Check> results = run_checks(control_, machine);
    audit_if_possible(call.record);
    return reply(results);
  };

  const auto shutdown = [this, then = std::move(exit)](const Call& call) {
    control_.shut_down();
    flush_history();
    audit_if_possible(call.record);
    store_.flush();
    return http::Response{.status = kNoContent, .then = then};
  };

  routes_.insert(routes_.end(), {{"GET", "/host", Access::kTenant, {}, host},
                                 {"GET", "/config", Access::kAdmin, {}, config},
                                 {"GET", "/gpus", Access::kTenant, {"select", "quick"}, gpus},
                                 {"GET", "/events", Access::kTenant, {"partition", "after"}, events},
                                 {"GET", "/events/stream", Access::kTenant, {"partition", "after"}, stream},
                                 {"GET", "/audit", Access::kAdmin, {"after", "limit"}, audit},
                                 {"POST", "/checks", Access::kTenant, {}, checks, "check"},
                                 {"POST", "/shutdown", Access::kAdmin, {}, shutdown, "shutdown"}});
}

}  // namespace tranche::api
