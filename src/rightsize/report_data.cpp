// The forms of the report that programs and spreadsheets read.
#include "model/json_text.h"
#include "rightsize/report.h"

namespace tranche::rightsize {
namespace {

using model::Json;

Json name_or_null(std::string_view name) { return name.empty() ? Json(std::nullopt) : Json(std::string(name)); }
Json name_or_null(const sizing::MigProfile* profile) { return name_or_null(profile != nullptr ? profile->name : ""); }

model::Members members_of(const sizing::Advice& advice) {
  return {{"workload", advice.workload},
          {"gpuModel", name_or_null(advice.gpu_model)},
          {"gpus", advice.gpus},
          {"trust", model::word(advice.trust)},
          {"observedSeconds", advice.observed_seconds},
          {"currentMemoryBytes", advice.shown_bytes},
          {"peakMemoryBytes", advice.peak_bytes},
          {"recommendedMemoryBytes", advice.memory_bytes},
          {"meanComputePercent", advice.mean_percent},
          {"p95ComputePercent", advice.high_percent},
          {"recommendedComputePercent", advice.compute ? Json(advice.compute->basis_points / 100) : std::nullopt},
          {"meanBandwidthPercent", advice.bandwidth_percent},
          {"migProfile", name_or_null(advice.profile)},
          {"class", model::word(advice.character)},
          {"flags", model::array(advice.caveats, model::word<sizing::Caveat>)}};
}

model::Members members_of(const sizing::Card& card) {
  return {{"gpu", card.name()}, {"id", card.id}, {"node", name_or_null(card.node)}};
}

Json pool_json(const Report& report, const sizing::Pool& pool) {
  const auto seat_json = [&](const sizing::Seat& seat) {
    const sizing::Series& series = report.fleet.series[seat.series];
    return model::object({{"workload", series.workload},
                          {"member", name_or_null(series.member)},
                          {"from", report.fleet.cards[series.card].name()},
                          {"migProfile", name_or_null(seat.profile)},
                          {"ended", series.to < report.fleet.steps}});
  };
  const auto card_json = [&](const sizing::PlannedCard& planned) {
    model::Members members = members_of(report.fleet.cards[planned.card]);
    members.emplace_back("workloads", model::array(planned.seats, seat_json));
    return model::object(members);
  };
  return model::object({{"gpuModel", name_or_null(pool.model)},
                        {"gpus", pool.cards},
                        {"neededGpus", pool.needed},
                        {"lowerBoundGpus", pool.lower_bound},
                        {"packing", model::array(pool.plan, card_json)}});
}

Json fleet_json(const Report& report) {
  const sizing::FleetPlan& plan = report.plan;
  const auto wasted = plan.gpu_hours > 0 ? std::optional(plan.wasted_gpu_hours) : std::nullopt;
  return model::object({
      {"gpus", plan.total(&sizing::Pool::cards)},
      {"neededGpus", plan.total(&sizing::Pool::needed)},
      {"lowerBoundGpus", plan.total(&sizing::Pool::lower_bound)},
      {"freedGpus",
       model::array(plan.freed_cards,
                    [&](std::size_t card) { return model::object(members_of(report.fleet.cards[card])); })},
      {"freedNodes", model::array(plan.freed_nodes)},
      {"meanComputePercent", plan.mean_percent},
      {"gpuHours", plan.gpu_hours},
      {"wastedGpuHours", wasted},
      {"pricePerGpuHour", report.price ? Json::finished(text("{}", *report.price)) : std::nullopt},  // unrounded
      {"wastedCost", report.cost_of(wasted)},
      {"wastedCostPerMonth", report.wasted_per_month()},
      {"savingPerMonth", report.saved_per_month()},
      {"pools", model::array(plan.pools, [&](const sizing::Pool& pool) { return pool_json(report, pool); })},
  });
}

Json resize_json(const Resize& resize) {
  return model::object({{"partition", resize.partition},
                        {"setting", resize.setting},
                        {"from", resize.from},
                        {"to", resize.to},
                        {"refusal", resize.refusal}});
}

// A spreadsheet runs a cell that starts like a formula, even a quoted one, and some split a row at other marks than
// commas.
std::string text_cell(std::string_view value) {
  std::string cell = "\"";
  bool at_start = true;
  for (char letter : value) {
    if (static_cast<unsigned char>(letter) < ' ' || letter == 0x7f) letter = ' ';
    if (at_start && std::string_view("=+-@").find(letter) != std::string_view::npos) cell += '\'';
    cell.append(letter == '"' ? 2 : 1, letter);
    at_start = letter == ';' || (at_start && (letter == ' ' || letter == '"'));
  }
  return cell + '"';
}

// The columns are the JSON's, so that the two cannot drift apart.
std::string csv_cell(const Json& json) {
  if (json.text == "null") return "";
  if (json.text.front() != '"' && json.text.front() != '[') return json.text;
  const auto document = model::Document::from_json(json.text, "");
  if (document.root().is_scalar()) return text_cell(document.root().string());
  return text_cell(join(document.root().strings(), " "));
}

}  // namespace

std::string report_json(const Report& report) {
  const sizing::Observations& fleet = report.fleet;
  const Json window = model::object({{"from", timestamp(fleet.start_seconds)},
                                     {"seconds", fleet.window_seconds},
                                     {"stepSeconds", fleet.step_seconds}});
  return model::indent_json(
      model::object(
          {
              {"items", model::array(report.advice,
                                     [](const sizing::Advice& advice) { return model::object(members_of(advice)); })},
              {"fleet", fleet_json(report)},
              {"window", fleet.steps > 0 ? window : std::nullopt},
              {"resizes", report.resizes ? model::array(*report.resizes, resize_json) : std::nullopt},
              {"droppedValues", report.dropped},
              {"notes", model::array(report.notes)},
              {"simulated", report.simulated},
          })
          .text);
}

std::string report_csv(const Report& report) {
  std::string csv;
  for (const auto& [name, value] : members_of(sizing::Advice{})) csv += name + ",";
  csv += "simulated\r\n";
  for (const sizing::Advice& advice : report.advice) {
    for (const auto& [name, value] : members_of(advice)) csv += csv_cell(value) + ",";
    csv += report.simulated ? "true\r\n" : "false\r\n";
  }
  return csv;
}

}  // namespace tranche::rightsize
