// tranche advise: which tier one workload would get on this host, and why.
#include "base/error.h"
#include "cli/connect.h"
#include "cli/exit_status.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "cli/run.h"
#include "model/mig_codec.h"

namespace tranche::cli {
namespace {

std::string headline(const model::TierAdvice& advice) {
  if (!advice.isolation) return "refused";
  std::vector<std::string> gpus;
  for (const unsigned gpu : advice.gpus) gpus.push_back(std::to_string(gpu));
  if (advice.whole_card) return text("GPU {}, whole and alone", join(gpus, ","));
  return text("{}{} on GPU {}", word(*advice.isolation),
              advice.profile ? ", in a " + *advice.profile + " instance" : "", join(gpus, ","));
}

}  // namespace

int advise(const Context& context, const AdviseFlags& flags, const Flag& output) {
  const std::string format = output.value_or("table");
  model::index_of_word(format, {"table", "json", "yaml"});
  if (!flags.workload.memory) fail(Code::kInvalid, "give --memory and what else is known of a workload, or -f FILE");
  unsigned tenants = 1;
  read_flag("--tenants", flags.tenants, tenants, [](std::string_view spelling) {
    const auto count = parse_integer<unsigned>(spelling);
    if (!count) fail(Code::kInvalid, "{} is not a number of tenants", quote(spelling));
    return *count;
  });
  model::Partition partition = read_run_flags(flags.workload, "");
  partition.name = "workload";
  const model::TierAdvice advice = connect(context).advise(partition, tenants);
  if (format == "table") {
    Table table{{"TIER", headline(advice)}};
    for (const std::string& reason : advice.reasons) table.push_back({"WHY", reason});
    if (advice.isolation) table.push_back({"SHARED", advice.shared});
    if (!advice.refusal.empty()) table.push_back({advice.isolation ? "NOT NOW" : "CAUSE", advice.refusal});
    print(table, advice.simulated);
  } else {
    print_as(format, model::encode_advice(advice));
  }
  return advice.isolation ? 0 : kRefusal;
}

}  // namespace tranche::cli
