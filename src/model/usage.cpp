#include "model/usage.h"

#include <array>

#include "model/json_text.h"

namespace tranche::model {
namespace {

constexpr std::array<std::pair<const char*, double Consumption::*>, 4> kAmounts{
    {{"gpuHours", &Consumption::gpu_hours},
     {"usedGpuHours", &Consumption::used_gpu_hours},
     {"gibHours", &Consumption::gib_hours},
     {"usedGibHours", &Consumption::used_gib_hours}}};

Json amount_json(std::optional<double> amount) {
  return amount ? Json::finished(text("{:.9g}", *amount)) : Json(std::nullopt);
}

Json consumption_json(const Consumption& item) {
  Members members{{"tenant", item.tenant}, {"partition", item.partition}};
  for (const auto& [key, amount] : kAmounts) members.emplace_back(key, amount_json(item.*amount));
  members.emplace_back("cost", amount_json(item.cost));
  return object(members);
}

}  // namespace

double parse_hourly_price(std::string_view spelling) {
  constexpr double kHighest = 1e9;
  std::string_view digits = trim(spelling);
  if (digits.starts_with('$')) digits.remove_prefix(1);
  const double price = parse_real(digits).value_or(-1);
  if (!(price >= 0 && price <= kHighest)) {
    fail(Code::kInvalid, "{} is not a price; write that of one GPU-hour, like 6.88", quote(spelling));
  }
  return price;
}

template <>
std::string encode(const UsageReport& report) {
  return object({{"from", report.from},
                 {"to", report.to},
                 {"simulated", report.simulated},
                 {"items", array(report.items, consumption_json)}})
      .text;
}

void read(const Field& field, UsageReport& report) {
  report = {field["from"].integer<std::int64_t>(), field["to"].integer<std::int64_t>(), field["simulated"].boolean()};
  for (const Field& item : field["items"].items()) {
    Consumption& consumption = report.items.emplace_back(Consumption{item["tenant"].string()});
    if (const auto partition = item.find("partition")) consumption.partition = partition->string();
    for (const auto& [key, amount] : kAmounts) consumption.*amount = item[key].real();
    if (const auto cost = item.find("cost")) consumption.cost = cost->real();
  }
}

}  // namespace tranche::model
