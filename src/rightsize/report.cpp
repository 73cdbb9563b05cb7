#include "rightsize/report.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "policy/sizing/margins.h"
#include "rightsize/input.h"

namespace tranche::rightsize {
namespace {

using sizing::Caveat;

// Whether it matched any.
bool mark_untrusted(Report& report, const std::string& pattern) {
  bool found = false;
  for (sizing::Series& series : report.fleet.series) {
    if (fnmatch(pattern.c_str(), series.workload.c_str(), 0) != 0) continue;
    series.trust = std::max(series.trust, model::Trust::kUntrusted);
    found = true;
  }
  return found;
}

std::string counted(std::size_t count, const char* noun) { return text("{} {}{}", count, noun, count == 1 ? "" : "s"); }

std::string length_of(double seconds) {
  if (seconds >= 2 * 86400) return text("{:.3g}d", seconds / 86400);
  if (seconds >= 3600) return text("{:.3g}h", seconds / 3600);
  return seconds >= 60 ? text("{:.3g}m", seconds / 60) : text("{:.0f}s", seconds);
}

void explain(Report& report, const sizing::Evidence& least) {
  const auto note = [&](std::size_t count, const char* noun, const std::string& meaning) {
    if (count > 0) report.notes.push_back(text("{} {}", counted(count, noun), meaning));
  };
  const auto flagged = [&](Caveat caveat, const std::string& meaning) {
    const auto count = std::ranges::count_if(report.advice, [&](const auto& advice) { return advice.has(caveat); });
    note(count, "workload", text("flagged {}: {}", model::word(caveat), meaning));
  };
  note(report.dropped, "impossible value", "dropped");
  flagged(Caveat::kLittleData, text("advice needs {}{} of readings; --min-data changes that", spell(least.time),
                                    least.steps > 1 ? text(" and {} steps", least.steps) : ""));
  flagged(Caveat::kTakesAllMemory, "memory is level at a share that engines take up front, so the need is unknown");
  flagged(Caveat::kRefused, "an allocation was refused in the window, so the need may be above the peak");
  flagged(Caveat::kUnattributable, "a device's figure is that of several pods or instances together, and counts once");
  note(std::ranges::count_if(report.fleet.cards, [](const auto& card) { return !sizing::known(card.memory_mib); }),
       "GPU", "of unknown memory cannot be shared; pass --gpu-memory");
  note(report.plan.departed_cards, "GPU", "stopped reporting before the end, and so cannot be freed");
  for (const sizing::Pool& pool : report.plan.pools) {
    if (pool.needed > 0 && pool.plan.empty())
      note(pool.cards, "GPU", text("of the model {} left as found: no packing has fewer", quote(pool.model)));
  }
}

std::string grouped(double number) {
  const std::string digits = text("{:.0f}", number);
  std::string result;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    if (i > 0 && (digits.size() - i) % 3 == 0) result += ',';
    result += digits[i];
  }
  return result;
}

std::string dollars(double amount) { return amount < 100 ? text("${:.2f}", amount) : "$" + grouped(amount); }

std::string some_of(const std::vector<std::string>& names) {
  return names.empty() ? "" : text(" ({})", first_few(names, 8));
}

}  // namespace

std::optional<double> Report::cost_of(std::optional<double> gpu_hours) const {
  return price && gpu_hours ? std::optional(*price * *gpu_hours) : std::nullopt;
}

std::optional<double> Report::wasted_per_month() const {
  return plan.idle_cards ? cost_of(*plan.idle_cards * sizing::kHoursInMonth) : std::nullopt;
}

std::optional<double> Report::saved_per_month() const {
  return cost_of(static_cast<double>(plan.freed_cards.size()) * sizing::kHoursInMonth);
}

Report make_report(std::string source, Collector& collector, const Criteria& criteria) {
  Report report{std::move(source), false,
                criteria.price,    collector.dropped,
                collector.notes(), collector.finish(criteria.window)};
  for (sizing::Card& card : report.fleet.cards) {
    if (criteria.gpu_memory_bytes && !sizing::known(card.memory_mib) &&
        sizing::find_card_model(card.model, card.memory_mib) == nullptr) {
      card.memory_mib = static_cast<float>(*criteria.gpu_memory_bytes) / kMiB;
    }
  }
  // Attribution renames the pods that share a figure, and names the devices that have no pod.
  std::set<std::string> matched;
  for (const std::string& pattern : criteria.untrusted) {
    if (mark_untrusted(report, pattern)) matched.insert(pattern);
  }
  report.attribution = sizing::attribute(report.fleet);
  for (const std::string& pattern : criteria.untrusted) {
    if (!mark_untrusted(report, pattern) && !matched.contains(pattern))
      fail(Code::kInvalid, "--untrusted {} matches no workload; write a pattern like 'tenant-a/*'", quote(pattern));
  }
  report.advice = sizing::advise(report.fleet, report.attribution, criteria.least);
  report.plan = sizing::plan_fleet(report.fleet, report.attribution, report.advice, criteria.least);
  explain(report, criteria.least);
  return report;
}

Rows workload_rows(const Report& report) {
  const auto size = [](std::optional<std::uint64_t> bytes) { return bytes ? approximate(*bytes) : "-"; };
  const auto percent = [](std::optional<double> value) { return value ? text("{:.1f}%", *value) : "-"; };
  Rows rows{{"WORKLOAD", "GPUS", "MODEL", "SEEN", "PEAK", "MEAN", text("P{}", sizing::kComputePercentile), "MEMORY",
             "COMPUTE", "MIG", "CLASS", "FLAGS"}};
  for (const sizing::Advice& advice : report.advice) {
    std::vector<std::string> flags;
    flags.reserve(advice.caveats.size());
    for (const Caveat caveat : advice.caveats) flags.push_back(model::word(caveat));
    const std::string model = advice.gpu_model.substr(advice.gpu_model.starts_with("NVIDIA ") ? 7 : 0);
    rows.push_back({printable(advice.workload), text("{}", advice.gpus), model.empty() ? "-" : printable(model),
                    length_of(advice.observed_seconds), size(advice.peak_bytes), percent(advice.mean_percent),
                    percent(advice.high_percent), size(advice.memory_bytes),
                    advice.compute ? spell(*advice.compute) : "-",
                    std::string(advice.profile != nullptr ? advice.profile->name : "-"), model::word(advice.character),
                    join(flags, ",")});
  }
  return rows;
}

Rows resize_rows(const Report& report) {
  Rows rows{{"PARTITION", "SETTING", "FROM", "TO", "RESULT"}};
  for (const Resize& resize : report.resizes.value()) {
    rows.push_back({resize.partition, resize.setting, resize.from, resize.to,
                    resize.refusal ? "refused: " + *resize.refusal : "resized"});
  }
  return rows;
}

Rows summary_rows(const Report& report) {
  const sizing::FleetPlan& plan = report.plan;
  std::vector<std::string> cards, nodes;
  cards.reserve(plan.freed_cards.size());
  nodes.reserve(plan.freed_nodes.size());
  for (const std::size_t card : plan.freed_cards) cards.push_back(printable(report.fleet.cards[card].name()));
  std::ranges::sort(cards);
  for (const std::string& node : plan.freed_nodes) nodes.push_back(printable(node));
  const double seconds = report.fleet.window_seconds;
  Rows rows{{"Window",
             seconds > 0 ? text("{} from {}, in steps of {}", length_of(seconds), timestamp(report.fleet.start_seconds),
                                spell(Duration(report.fleet.step_seconds * 1s)))
                         : "one moment"},
            {"Fleet", text("{}, {} busy", counted(plan.total(&sizing::Pool::cards), "GPU"),
                           plan.mean_percent ? text("{:.1f}%", *plan.mean_percent) : "not known how")},
            {"Needed", text("{}; the lower bound is {}", counted(plan.total(&sizing::Pool::needed), "GPU"),
                            plan.total(&sizing::Pool::lower_bound))},
            {"Freed", text("{}{} and {}{}", counted(cards.size(), "GPU"), some_of(cards), counted(nodes.size(), "node"),
                           some_of(nodes))}};
  if (plan.gpu_hours > 0) {
    const auto hours = [](double value) { return value < 100 ? text("{:.2f}", value) : grouped(value); };
    std::string waste = text("{} of {} GPU-hours", hours(plan.wasted_gpu_hours), hours(plan.gpu_hours));
    if (report.price) waste += text(", or {}", dollars(*report.cost_of(plan.wasted_gpu_hours)));
    if (const auto month = report.wasted_per_month()) waste += text("; {} a month at this rate", dollars(*month));
    rows.push_back({"Wasted", waste});
  }
  rows.push_back({"Saving", report.price ? text("{} a month of 720 hours, at ${} a GPU-hour",
                                                dollars(*report.saved_per_month()), *report.price)
                                         : "pass --price for the money"});
  return rows;
}

std::vector<std::string> residents_of(const Report& report, const sizing::PlannedCard& card) {
  std::vector<std::string> names;
  for (const sizing::Seat& seat : card.seats) {
    const sizing::Series& series = report.fleet.series[seat.series];
    if (series.to < report.fleet.steps) continue;
    names.push_back(seat.profile != nullptr ? text("{} ({})", series.workload, seat.profile->name) : series.workload);
  }
  return names;
}

}  // namespace tranche::rightsize
