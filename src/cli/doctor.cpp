// tranche doctor: what works on this machine, and what to do about the rest.
#include <algorithm>

#include "cli/connect.h"
#include "cli/exit_status.h"
#include "cli/output.h"
#include "launch/preflight.h"

namespace tranche::cli {

int doctor(const Context& context) {
  std::vector<model::Check> checks;
  const auto check = [&](const char* name, const auto& attempt) {
    try {
      checks.push_back({name, model::Verdict::kOk, attempt()});
    } catch (const Error& error) {
      checks.push_back({name, model::Verdict::kFailed, error.what()});
    }
  };
  check("guest library", [] {
    launch::check_guest_library(launch::guest_library());
    return launch::guest_library();
  });
  std::vector<model::Check> daemons_checks;
  check("daemon", [&] {
    const client::Client client = connect(context);
    daemons_checks = client.run_checks();
    const model::Host host = client.host().value_or(model::Host{});
    return text("version {}, process {}, in {}", host.version, host.pid, context.state.root());
  });
  checks.insert(checks.end(), daemons_checks.begin(), daemons_checks.end());

  Table table{{"CHECK", "RESULT", "DETAIL"}};
  for (const auto& [name, verdict, detail] : checks) table.push_back({name, word(verdict), detail});
  print(table, context.driver.simulate.has_value());
  return std::ranges::count(checks, model::Verdict::kFailed, &model::Check::verdict) > 0 ? kRefusal : 0;
}

}  // namespace tranche::cli
