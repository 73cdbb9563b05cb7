// tranche doctor: what works on this machine, and what to do about the rest.
#include <algorithm>

#include "base/file.h"
#include "cli/connect.h"
#include "cli/exit_status.h"
#include "cli/output.h"
#include "launch/preflight.h"
#include "model/codec.h"

namespace tranche::cli {
namespace {

// On a Kubernetes node. Only the plugin can reach the API server and the runtime, so it leaves what it finds in a file.
void add_checks_of_plugin(const StateDirectory& state, std::vector<model::Check>& checks) {
  const std::optional<std::string> found = read_file(state.plugin_checks());
  if (!found) return;
  if (!has_locks(state.plugin_lock()))
    return checks.push_back({"Kubernetes", model::Verdict::kFailed, "tranche-kube is not running; see its pod's log"});
  for (const model::Check& check : model::decode<std::vector<model::Check>>(*found, state.plugin_checks()))
    checks.push_back(check);
}

}  // namespace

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
  add_checks_of_plugin(context.state, checks);

  Table table{{"CHECK", "RESULT", "DETAIL"}};
  for (const auto& [name, verdict, detail] : checks) table.push_back({name, word(verdict), detail});
  print(table, context.driver.simulate.has_value());
  return std::ranges::count(checks, model::Verdict::kFailed, &model::Check::verdict) > 0 ? kRefusal : 0;
}

}  // namespace tranche::cli
