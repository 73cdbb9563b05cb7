#include "model/partition.h"

#include <algorithm>

#include "base/error.h"

namespace tranche::model {
namespace {

std::uint64_t sum_of(const std::vector<Placement>& gpus, std::uint64_t Placement::*bytes) {
  std::uint64_t sum = 0;
  for (const Placement& placement : gpus) sum += placement.*bytes;
  return sum;
}

void validate_isolation(const PartitionSpec& spec) {
  const bool wants_mig = spec.isolation == Isolation::kMig || spec.isolation == Isolation::kMigMps || spec.mig_profile;
  if (spec.mig_start && !spec.mig_profile) fail(Code::kInvalid, "gpus.start needs gpus.profile, whose place it gives");
  if (spec.mig_profile && spec.isolation == Isolation::kMps) {
    fail(Code::kInvalid, "the mps tier is for whole cards; with a MIG profile, use mig-mps");
  }
  if (wants_mig && spec.gpu_count > 1) {
    fail(Code::kRefused, "{} GPUs rule MIG out, since a process can use only one instance; ask for whole cards",
         spec.gpu_count);
  }
  if (spec.mps_pool && (wants_mig || spec.isolation == Isolation::kTimeslice || spec.trust != Trust::kTrusted)) {
    fail(Code::kInvalid, "gpus.pool is for trusted work in the mps tier; remove it, or choose that tier");
  }
  if (spec.mps_pool && spec.gpu_count > 1) fail(Code::kInvalid, "a pool is on one GPU; remove gpus.pool or gpus.count");
  if (spec.trust == Trust::kTrusted) return;
  if (spec.isolation == Isolation::kMps || spec.isolation == Isolation::kMigMps) {
    fail(Code::kRefused,
         "{} work cannot be under MPS, whose clients can reach each other; use auto, for MIG or a whole card",
         word(spec.trust));
  }
  if (spec.mig_profile && spec.mig_profile->slices) {
    fail(Code::kRefused, "{} work cannot have a compute instance, which shares its memory; ask for {}",
         word(spec.trust), spec.mig_profile->profile);
  }
}

}  // namespace

Share PartitionSpec::requested_compute() const {
  if (compute_request || priority != Priority::kLatency) return compute_request.value_or(Share{});
  return std::min(Share::percent(50), compute_limit.value_or(kWholeShare));
}

std::optional<Share> PartitionSpec::fenced_compute() const {
  return compute_limit == kWholeShare ? std::nullopt : compute_limit;
}

PartitionSpec PartitionPatch::applied_to(PartitionSpec spec) const {
  // A request that came from the priority class is shown and stored like any other, so a new limit does not move it.
  spec.compute_request = compute_request.value_or(spec.requested_compute());
  if (compute_limit) spec.compute_limit = *compute_limit == kWholeShare ? std::nullopt : *compute_limit;
  spec.memory_request = memory_request.value_or(spec.memory_request);
  spec.memory_limit = memory_limit.value_or(spec.memory_limit);
  return spec;
}

std::uint64_t PartitionStatus::memory_used_bytes() const { return sum_of(gpus, &Placement::memory_used_bytes); }
std::uint64_t PartitionStatus::memory_limit_bytes() const { return sum_of(gpus, &Placement::memory_limit_bytes); }
std::uint64_t PartitionStatus::memory_excess_bytes() const { return sum_of(gpus, &Placement::memory_excess_bytes); }

std::optional<double> PartitionStatus::compute_used_percent() const {
  if (gpus.empty()) return std::nullopt;
  double sum = 0;
  for (const Placement& placement : gpus) {
    if (!placement.compute_used_percent) return std::nullopt;
    sum += *placement.compute_used_percent;
  }
  return sum / static_cast<double>(gpus.size());
}

std::string Partition::resource_version() const { return text("{}.{}", uid, generation); }

Share parse_share_or_zero(std::string_view spelling) {
  const std::string_view share = trim(spelling);
  if (share.ends_with('%')) {
    const std::string_view number = trim(share.substr(0, share.size() - 1));
    const auto zeros = static_cast<std::size_t>(std::ranges::count(number, '0'));
    if (zeros > 0 && zeros + (number.find('.') != std::string_view::npos ? 1 : 0) == number.size()) return {};
  }
  return parse_share(spelling);
}

Duration parse_suspend_after(std::string_view spelling) {
  const Duration time = parse_duration(spelling);
  if (time < 1s)
    fail(Code::kInvalid, "{} is too short to tell that a program is idle; give 1s or more", quote(spelling));
  return time;
}

void validate(const PartitionSpec& spec) {
  const auto within_a_card = [](const char* what, std::optional<Share> share) {
    if (share && *share > kWholeShare) {
      fail(Code::kInvalid, "{} of {} is more than a card; shares are for each GPU, so ask for more GPUs", what,
           spell(*share));
    }
  };
  for (const Size& size : {spec.memory_request, spec.memory_limit}) {
    if (const auto* share = std::get_if<Share>(&size)) within_a_card("memory", *share);
  }
  within_a_card("a compute request", spec.compute_request);
  within_a_card("a compute limit", spec.compute_limit);

  if (spec.compute_limit && spec.requested_compute() > *spec.compute_limit) {
    fail(Code::kInvalid, "the compute request of {} is above the limit of {}; lower the one or raise the other",
         spell(spec.requested_compute()), spell(*spec.compute_limit));
  }
  if (spec.gpu_count < 1 || spec.gpu_count > kMostGpus) {
    fail(Code::kInvalid, "a partition cannot have {} GPUs; ask for 1 to {}", spec.gpu_count, kMostGpus);
  }
  if (spec.serving && spec.serving->url && spec.engine) {
    fail(Code::kInvalid, "serving.url is for an engine that something else starts; remove it, or remove the engine");
  }
  if (spec.serving && !spec.serving->url && !spec.engine) {
    fail(Code::kInvalid,
         "serving has nothing to send requests to; add an engine that listens on $PORT, or serving.url");
  }
  if (spec.pod && spec.engine) fail(Code::kInvalid, "a pod's partition has no engine; remove one of the two");
  validate_isolation(spec);
}

}  // namespace tranche::model
