#include "policy/sizing/live.h"

#include "base/text.h"
#include "policy/sizing/margins.h"

namespace tranche::policy::sizing {
namespace {

constexpr Share kLeastComputeStep = Share::percent(3);
constexpr double kLeastUsePercent = 1;

// On whichever of its GPUs each is largest.
struct Memory {
  std::uint64_t request = 0;
  std::uint64_t limit = 0;
  std::uint64_t peak = 0;  // lately
};

Memory memory_of(const model::Partition& partition) {
  Memory memory;
  for (const model::Placement& part : partition.status.gpus) {
    memory = {std::max(memory.request, part.memory_request_bytes), std::max(memory.limit, part.memory_limit_bytes),
              std::max({memory.peak, part.memory_peak_bytes, part.memory_held_bytes()})};
  }
  return memory;
}

// A smaller difference is not worth a resize, and would have sizes flutter.
bool well_below(std::uint64_t a, std::uint64_t b) { return a < b - b / 10; }

Step raise(const Memory& memory, std::uint64_t request, std::uint64_t limit, std::string why) {
  Step step{{}, std::move(why)};
  if (request > memory.request) step.patch.memory_request = request;
  if (std::max(request, limit) > memory.limit) step.patch.memory_limit = std::max(request, limit);
  return step;
}

std::optional<Step> memory_step(const model::RightsizeSpec& rules, const Memory& memory, const Record& record) {
  if (!rules.memory_bytes || record.was_refused) return std::nullopt;
  const std::uint64_t peak = std::max(record.peak_bytes, memory.peak);
  // The upper bound holds growth back, and is no reason to take what is needed.
  const std::uint64_t wanted = std::max(memory_for(peak), rules.memory_bytes->least);
  const std::string why = text("its peak in {} was {}", spell(rules.lookback), approximate(peak));
  if (well_below(wanted, memory.request)) return Step{{.memory_request = wanted}, why};
  const std::uint64_t limit = std::max(wanted, memory.request);
  if (rules.lower_limit && well_below(limit, memory.limit)) return Step{{.memory_limit = limit}, why};
  return std::nullopt;
}

std::optional<Step> compute_step(const model::PartitionSpec& spec, const model::RightsizeSpec& rules,
                                 const Record& record, bool may_shrink) {
  if (!rules.compute || !record.compute_percent) return std::nullopt;
  const Share request = spec.requested_compute();
  // Among busy neighbours it can use no more than its request. Without room above its use, no growth would show.
  const Share roomy = compute_for(1.2 * *record.compute_percent);
  // As for memory, the upper bound only holds growth back.
  const Share most = std::min(std::max(rules.compute->most, request), spec.compute_limit.value_or(kWholeShare));
  const Share wanted = std::min(std::max(roomy, rules.compute->least), most);
  // An idle one without a request would be given a group of SMs.
  const double pressing = std::max(0.9 * request.basis_points / 100, kLeastUsePercent);
  const bool pressed = *record.compute_percent >= pressing || request < rules.compute->least;
  if (wanted > request ? !pressed : !may_shrink || wanted + kLeastComputeStep > request) return std::nullopt;
  return Step{{.compute_request = wanted},
              text("its compute use in {} was {:.1f}% at the {}th percentile", spell(rules.lookback),
                   *record.compute_percent, kComputePercentile)};
}

}  // namespace

model::Recommendation recommend(const model::Partition& partition, const Record& record) {
  const Memory memory = memory_of(partition);
  model::Recommendation advice{.partition = partition.name,
                               .tenant = partition.tenant,
                               .observed = record.observed,
                               .memory_request_bytes = memory.request,
                               .memory_limit_bytes = memory.limit,
                               .compute_request = partition.spec.requested_compute()};
  if (record.peak_bytes > 0) advice.peak_memory_bytes = record.peak_bytes;
  if (record.observed < kLeastForAdvice) {
    advice.note = text("too little data: it has been seen on a GPU for less than {}", spell(kLeastForAdvice));
    return advice;
  }
  if (record.compute_percent) advice.compute = compute_for(*record.compute_percent);
  if (record.was_refused) {
    advice.note = "it was refused memory, so it may need more than its peak";
  } else if (is_an_engines_share(static_cast<double>(record.peak_bytes) / kMiB,
                                 static_cast<double>(memory.limit) / kMiB)) {
    advice.note = "it fills most of its limit, and may take whatever memory it is shown";
  } else {
    advice.memory_bytes = memory_for(record.peak_bytes);
  }
  return advice;
}

std::vector<Step> urgent_steps(const model::Partition& partition, bool refused) {
  const auto& bounds = partition.spec.rightsize.value().memory_bytes;
  if (!bounds) return {};
  const Memory memory = memory_of(partition);
  const auto bounded = [&](std::uint64_t bytes) { return std::clamp(bytes, bounds->least, bounds->most); };
  std::vector<Step> steps;
  if (refused) {
    // How much it asked for is not known. Half more may be beyond the card or the quota, where a tenth is not.
    for (const unsigned part : {2U, 10U}) {
      const auto more = [&](std::uint64_t bytes) { return bounded(down_to_mib(bytes + bytes / part)); };
      for (const std::uint64_t request : {more(std::max(memory.request, memory.peak)), std::uint64_t{0}})
        steps.push_back(raise(memory, request, more(memory.limit), "it was refused memory"));
    }
    for (Step& step : steps) step.answers_refusal = true;
  } else if (memory.request < bounds->least) {
    steps = {raise(memory, bounds->least, 0, "its request was below its bounds")};
  } else if (!well_below(memory.peak, memory.request)) {
    const std::uint64_t wanted = bounded(memory_for(memory.peak));
    const std::string why = text("it has come to use {}", approximate(memory.peak));
    steps = {raise(memory, wanted, wanted, why), raise(memory, 0, wanted, why)};
  }
  std::erase_if(steps, [](const Step& step) { return !step.patch.has_memory(); });
  return steps;
}

std::vector<Step> considered_steps(const model::Partition& partition, const Record& record, Duration time_of_day) {
  const model::RightsizeSpec& rules = partition.spec.rightsize.value();
  // A job that runs only now and then still earns its smaller size.
  const Duration enough = rules.lookback / 2;
  // An engine that is starting may be a new one, and has yet to take what it needs.
  if (record.observed < enough || partition.status.state == model::State::kStarting) return {};
  const auto may_shrink = [&](Duration with_less) {
    return record.observed - with_less >= enough && (!rules.window || rules.window->holds(time_of_day));
  };
  std::vector<Step> steps;
  if (const auto step = memory_step(rules, memory_of(partition), record); step && may_shrink(record.with_less_memory))
    steps.push_back(*step);
  if (const auto step = compute_step(partition.spec, rules, record, may_shrink(record.with_less_compute)))
    steps.push_back(*step);
  return steps;
}

}  // namespace tranche::policy::sizing
