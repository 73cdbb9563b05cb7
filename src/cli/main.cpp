// Hands the command line over to a verb or a role, and turns its Error into an exit status.
#include <algorithm>

#include "cli/command_line.h"
#include "cli/exit_status.h"
#include "cli/output.h"
#include "device/probe.h"
#include "gateway/gateway.h"
#include "launch/nursery.h"
#include "launch/shim.h"

namespace tranche::cli {
namespace {

int dispatch(const CommandLine& line) {
  const std::string& verb = line.verb;
  const std::vector<std::string>& command = line.command;
  const Context context{{}, {line.simulate ? line.simulate : variable(launch::kSimulateVariable)}, command};
  if (verb == "run") return run(context, line.run);
  if (verb == "exec") return exec(context, line.name);
  if (verb == "profile") return profile_command(context, line.profile);
  if (verb == "complete") return complete(context);
  if (verb == "engine-shim") return shim_engine(context, line.name);
  if (verb == "as" && !command.empty()) run_as(context, line.name);
  if (verb == "shim" && !command.empty()) {
    launch::Shim(line.name).run(command);
    return 0;
  }
  if (!command.empty()) fail(Code::kInvalid, "`tranche {}` takes no command; drop what follows --", verb);
  if (verb == "container") return describe_container(context, line.container);
  if (verb == "apply") return apply(context, line.apply);
  if (verb == "delete") return erase(context, line.name);
  if (verb == "resize") return resize(context, line.resize);
  if (verb == "suspend") return suspend(context, line.name);
  if (verb == "resume") return resume(context, line.name);
  if (verb == "get") return get(context, line.get);
  if (verb == "top") return top(context, line.top);
  if (verb == "logs") return logs(context, line.logs);
  if (verb == "usage") return usage(context, line.usage);
  if (verb == "audit") return audit(context, line.audit);
  if (verb.starts_with("bench")) return benchmark(context, verb, line.bench);
  if (verb == "rightsize") return rightsize_fleet(context, line.rightsize);
  if (verb == "advise" && line.advise_file.file) return advise_file(context, line.advise_file);
  if (verb == "advise") return advise(context, line.advise, line.advise_file.output);
  if (verb == "mig") return divide(context, line.mig);
  if (verb == "token create") return create_token(context, line.token);
  if (verb == "token list") return list_tokens(context, line.token);
  if (verb == "token revoke") return revoke_token(context, line.token);
  if (verb == "token") fail(Code::kInvalid, "`tranche token` needs one of create, list and revoke");
  if (verb == "doctor") return doctor(context);
  if (verb == "shutdown") return shutdown(context);
  if (verb == "manual") return manual();
  if (verb == "gateway") gateway::run_gateway(context.state, line.name);
  if (verb == "nursery") launch::run_nursery(context.state);
  if (verb == "serve") serve(context, line.serve);
  if (verb != "probe") fail(Code::kInvalid, "no verb was given; see `tranche --help`");
  print(device::probe_here());
  return 0;
}

int obey(const std::vector<std::string>& words) {
  CommandLine line;
  try {
    return read_command_line(words, line) ? dispatch(line) : 0;
  } catch (const std::exception& error) {
    tell(error.what());
    return exit_status(error, line.launches());
  }
}

}  // namespace
}  // namespace tranche::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only running out of memory can escape
int main(int argc, char** argv) { return tranche::cli::obey({argv + std::min(argc, 1), argv + argc}); }
