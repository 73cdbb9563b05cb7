// tranche usage: what each tenant has claimed and used.
#include "model/usage.h"

#include <ctime>

#include "cli/connect.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "model/history.h"

namespace tranche::cli {
namespace {

std::int64_t parse_day(const std::string& spelling) {
  tm day{};
  const char* end = strptime(spelling.c_str(), "%F", &day);
  const std::int64_t time = timegm(&day);
  // February 30 would pass for a day in March.
  if (end == nullptr || *end != '\0' || time < 0 || !timestamp(time).starts_with(spelling + "T")) {
    fail(Code::kInvalid, "{} is not a day; write one like 2027-02-01", quote(spelling));
  }
  return time;
}

// Names are DNS labels, so none needs quoting or can be taken for a formula.
Table tabulate(const model::UsageReport& report, const model::UsageQuery& query, int decimals) {
  Table table{{"TENANT", "PARTITION", "GPU-HOURS", "USED GPU-HOURS", "GIB-HOURS", "USED GIB-HOURS", "COST"}};
  for (const model::Consumption& item : report.items) {
    auto& row = table.emplace_back(std::vector{item.tenant, item.partition.value_or("")});
    for (const double amount :
         {item.gpu_hours, item.used_gpu_hours, item.gib_hours, item.used_gib_hours, item.cost.value_or(0)}) {
      row.push_back(text("{:.{}f}", amount, decimals));
    }
  }
  for (auto& row : table) {
    if (!query.price) row.pop_back();
    if (!query.by_partition) row.erase(row.begin() + 1);
  }
  return table;
}

}  // namespace

int usage(const Context& context, const UsageFlags& flags) {
  model::index_of_word(flags.output, {"table", "json", "yaml", "csv"});
  model::UsageQuery query{.by_partition = model::index_of_word(flags.by, {"tenant", "partition"}) == 1};
  read_flag("--window", flags.window, query.window, model::parse_window);
  read_flag("--until", flags.until, query.until, parse_day);
  read_flag("--price", flags.price, query.price, model::parse_hourly_price);
  const model::UsageReport report = connect(context).usage(query);
  if (flags.output == "json" || flags.output == "yaml") {
    print_as(flags.output, model::encode(report));
    return 0;
  }
  const bool for_people = flags.output == "table";
  tell(text("from {} to {}{}", timestamp(report.from), timestamp(report.to),
            report.simulated && !for_people ? ", on simulated GPUs" : ""));
  if (for_people) {
    print(tabulate(report, query, 2), report.simulated);
  } else {
    for (const auto& row : tabulate(report, query, 6)) print(join(row, ",") + "\n");
  }
  return 0;
}

}  // namespace tranche::cli
