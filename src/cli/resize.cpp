// tranche resize: another compute request or limit for a running partition.
#include "cli/connect.h"
#include "cli/flags.h"
#include "cli/output.h"

namespace tranche::cli {
namespace {

model::PartitionPatch read_flags(const ResizeFlags& flags) {
  for (const auto& [name, flag] : flags.fixed) {
    if (flag) fail(Code::kRefused, "{}: {}", name, model::kOnlyComputeChanges);
  }
  if (!flags.compute && !flags.compute_limit) {
    fail(Code::kInvalid, "there is nothing to change; give --compute, --compute-limit or both, as in --compute 60%");
  }
  model::PartitionPatch patch;
  read_flag("--compute", flags.compute, patch.compute_request, model::parse_share_or_zero);
  read_flag("--compute-limit", flags.compute_limit, patch.compute_limit, parse_share);
  return patch;
}

}  // namespace

int resize(const Context& context, const ResizeFlags& flags) {
  const std::string name = model::parse_name(flags.name);
  const model::PartitionPatch patch = read_flags(flags);
  const model::Partition partition = connect(context).resize(name, patch);
  const Share request = partition.spec.requested_compute();
  const std::optional<Share> limit = partition.spec.fenced_compute();
  print(text("{} now has {} and {}{}\n", name,
             request > Share{} ? "a compute request of " + spell(request) : "no compute request",
             limit ? "a limit of " + spell(*limit) : "no limit", partition.status.simulated ? " (simulated GPU)" : ""));
  return 0;
}

}  // namespace tranche::cli
