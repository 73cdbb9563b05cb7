// tranche resize: other memory or compute for a running partition.
#include "cli/connect.h"
#include "cli/flags.h"
#include "cli/output.h"

namespace tranche::cli {
namespace {

model::PartitionPatch read_flags(const ResizeFlags& flags) {
  for (const auto& [name, flag] : flags.fixed) {
    if (flag) fail(Code::kRefused, "{}: {}", name, model::kOnlySizesChange);
  }
  if (!flags.memory && !flags.memory_limit && !flags.compute && !flags.compute_limit) {
    fail(Code::kInvalid,
         "there is nothing to change; give --memory, --compute or one of their limits, as in --compute 60%");
  }
  model::PartitionPatch patch;
  read_flag("--memory", flags.memory, patch.memory_request, parse_size);
  patch.memory_limit = patch.memory_request;
  read_flag("--memory-limit", flags.memory_limit, patch.memory_limit, parse_size);
  read_flag("--compute", flags.compute, patch.compute_request, model::parse_share_or_zero);
  read_flag("--compute-limit", flags.compute_limit, patch.compute_limit, parse_share);
  return patch;
}

std::string describe_compute(const model::PartitionSpec& spec) {
  const Share request = spec.requested_compute();
  const std::optional<Share> limit = spec.fenced_compute();
  return text("{} and {}", request > Share{} ? "a compute request of " + spell(request) : "no compute request",
              limit ? "a limit of " + spell(*limit) : "no limit");
}

std::string describe_memory(const model::Partition& partition) {
  const std::uint64_t excess = partition.status.memory_excess_bytes();
  return text("a memory limit of {}{}", spell(partition.spec.memory_limit),
              excess > 0 ? text(", which is pending: it gets no more until it has freed {}", approximate(excess)) : "");
}

}  // namespace

int resize(const Context& context, const ResizeFlags& flags) {
  const std::string name = model::parse_name(flags.name);
  const model::PartitionPatch patch = read_flags(flags);
  const model::Partition partition = connect(context).resize(name, patch);
  const char* simulated = partition.status.simulated ? " (simulated GPU)" : "";
  if (patch.memory_limit) print(text("{} now has {}{}\n", name, describe_memory(partition), simulated));
  if (patch.compute_request || patch.compute_limit)
    print(text("{} now has {}{}\n", name, describe_compute(partition.spec), simulated));
  return 0;
}

}  // namespace tranche::cli
