#include "model/rightsizing.h"

#include "model/history.h"
#include "model/json_text.h"
#include "model/partition.h"

namespace tranche::model {
namespace {

template <typename Value>
Bounds<Value> read_bounds(const Field& field, Value least, Value (*parser)(std::string_view)) {
  if (!field.is_map()) field.reject("expected bounds, as in {min: ..., max: ...}");
  field.allow({"min", "max"});
  Bounds<Value> bounds{least, field["max"].parse(parser)};
  if (const auto given = field.find("min")) bounds.least = given->parse(parser);
  if (bounds.least > bounds.most) field.reject("min is above max");
  return bounds;
}

std::optional<Duration> time_of_day(std::string_view clock) {
  if (clock.size() != 5 || clock[2] != ':') return std::nullopt;
  const auto hours = parse_integer<unsigned>(clock.substr(0, 2));
  const auto minutes = parse_integer<unsigned>(clock.substr(3));
  if (!hours || !minutes || *hours > 23 || *minutes > 59) return std::nullopt;
  return *hours * 1h + *minutes * 1min;
}

std::string spell_time_of_day(Duration time) { return text("{:02}:{:02}", time / 1h, time % 1h / 1min); }

Json percent_json(std::optional<Share> share) { return share ? Json(share->basis_points / 100.0) : Json(std::nullopt); }

Json recommendation_json(const Recommendation& item) {
  return object({{"partition", item.partition},
                 {"tenant", item.tenant},
                 {"observedSeconds", item.observed / 1s},
                 {"peakMemoryBytes", item.peak_memory_bytes},
                 {"memoryRequestBytes", item.memory_request_bytes},
                 {"memoryLimitBytes", item.memory_limit_bytes},
                 {"recommendedMemoryBytes", item.memory_bytes},
                 {"computeRequestPercent", percent_json(item.compute_request)},
                 {"recommendedComputePercent", percent_json(item.compute)},
                 {"note", item.note}});
}

}  // namespace

DailyWindow parse_daily_window(std::string_view spelling) {
  const std::size_t dash = spelling.find('-');
  const auto from = time_of_day(trim(spelling.substr(0, dash)));
  const auto to = time_of_day(trim(spelling.substr(dash + 1)));
  if (!from || !to || from == to) {
    fail(Code::kInvalid, "{} is not a part of the day; write two times in UTC, like 22:00-06:00", quote(spelling));
  }
  return {*from, *to};
}

RightsizeSpec read_rightsize(const Field& field) {
  if (!field.is_map()) field.reject("expected bounds, as in {memory: {min: 2Gi, max: 40Gi}}");
  field.allow({"memory", "compute", "lookback", "coolDown", "window", "lowerLimit"});
  RightsizeSpec spec;
  if (const auto memory = field.find("memory")) spec.memory_bytes = read_bounds(*memory, kMiB, parse_bytes);
  if (const auto compute = field.find("compute")) {
    spec.compute = read_bounds(*compute, Share{}, parse_share_or_zero);
    if (spec.compute->most > kWholeShare) compute->reject("max is more than a card");
  }
  if (!spec.memory_bytes && !spec.compute) field.reject("it has nothing to resize; give bounds for memory or compute");
  if (const auto lookback = field.find("lookback")) spec.lookback = lookback->parse(parse_window);
  if (const auto cool_down = field.find("coolDown")) {
    spec.cool_down = cool_down->parse(parse_duration);
    if (spec.cool_down < 1s) cool_down->reject("it is at least 1s");
  }
  if (const auto window = field.find("window")) spec.window = window->parse(parse_daily_window);
  if (const auto lowers = field.find("lowerLimit")) {
    spec.lower_limit = lowers->boolean();
    if (spec.lower_limit && !spec.memory_bytes) lowers->reject("it is for memory, which has no bounds here");
  }
  return spec;
}

std::string encode_rightsize(const RightsizeSpec& spec) {
  Members members;
  if (const auto& bytes = spec.memory_bytes)
    members.emplace_back("memory", object({{"min", spell(Size(bytes->least))}, {"max", spell(Size(bytes->most))}}));
  if (const auto& share = spec.compute)
    members.emplace_back("compute", object({{"min", spell(share->least)}, {"max", spell(share->most)}}));
  members.insert(members.end(), {{"lookback", spell(spec.lookback)}, {"coolDown", spell(spec.cool_down)}});
  if (spec.window)
    members.emplace_back("window", spell_time_of_day(spec.window->from) + "-" + spell_time_of_day(spec.window->to));
  members.emplace_back("lowerLimit", spec.lower_limit);
  return object(members).text;
}

std::string describe_rightsize(const RightsizeSpec& spec) {
  std::string description = encode_rightsize(spec);
  std::erase(description, '"');
  return description;
}

std::string encode_recommendations(const std::vector<Recommendation>& items, bool simulated) {
  return object({{"items", array(items, recommendation_json)}, {"simulated", simulated}}).text;
}

}  // namespace tranche::model
