#include "host/watchdog.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tranche::host {
namespace {

std::string describe(const Process& process) { return text("process {} {}", process.id.pid, quote(process.name)); }

std::optional<Finding> suspicion(const model::PartitionStatus& status, const Presence& presence) {
  if (!presence.use.has_context || presence.process.exiting) return std::nullopt;
  if (!presence.attached) {
    return Finding{"Bypass",
                   text("stopping {}: it holds {} on GPU {} without the guest library, so no limit binds it; keep "
                        "LD_PRELOAD and TRANCHE_PARTITION_DIR in its environment",
                        describe(presence.process), approximate(presence.use.bytes), presence.gpu),
                   presence.process.id};
  }
  if (std::ranges::count(status.gpus, presence.gpu, &model::Placement::index) == 0) {
    return Finding{"WrongGpu",
                   text("stopping {}: it uses GPU {}, which is not the partition's; ask for that card with --gpu",
                        describe(presence.process), presence.gpu),
                   presence.process.id};
  }
  if (const auto& own = status.gpus.front().instance; own && presence.use.instance != own->id) {
    return Finding{"WrongGpu",
                   text("stopping {}: it uses another MIG instance than the partition's", describe(presence.process)),
                   presence.process.id};
  }
  if (status.under_mps() && !presence.use.mps_client) {
    return Finding{"MpsNotAttached", text("{} uses GPU {} outside MPS, and so takes turns with its neighbours; keep "
                                          "CUDA_MPS_PIPE_DIRECTORY in its environment",
                                          describe(presence.process), presence.gpu)};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Finding> Watchdog::review(const model::PartitionStatus& status, const std::vector<Presence>& presences,
                                      Clock::time_point now) {
  const auto gone = [&](ProcessId id) {
    return std::ranges::none_of(presences, [&](const Presence& presence) { return presence.process.id == id; });
  };
  std::erase_if(condemned_, gone);
  std::erase_if(reported_, [&](const Charge& charge) { return gone(charge.first); });

  // NVML and the ledger are read at different moments, so one round proves nothing.
  std::vector<Finding> findings;
  std::set<Charge> suspected;
  for (const Presence& presence : presences) {
    auto finding = condemned_.contains(presence.process.id) ? std::nullopt : suspicion(status, presence);
    if (!finding) continue;
    const Charge& charge = *suspected.emplace(presence.process.id, finding->reason).first;
    if (!suspected_.contains(charge) || !reported_.insert(charge).second) continue;
    if (finding->culprit) condemned_.insert(*finding->culprit);
    findings.push_back(std::move(*finding));
  }
  suspected_ = std::move(suspected);

  for (const model::Placement& placement : status.gpus) {
    if (auto finding = review_sum(placement, presences, now)) findings.push_back(std::move(*finding));
  }
  return findings;
}

std::optional<Finding> Watchdog::review_sight(bool has_contexts, const std::vector<Presence>& presences,
                                              Clock::time_point now) {
  if (!has_contexts || !presences.empty()) {
    unseen_since_.reset();
    return std::nullopt;
  }
  if (!unseen_since_) unseen_since_ = now;
  if (now - *unseen_since_ < kUnseenFor || std::exchange(reported_unseen_, true)) return std::nullopt;
  return Finding{"Unwatched",
                 "NVML lists none of its processes by a PID of the daemon's, so one that got round the guest library "
                 "would not be stopped; run the daemon in the host's PID namespace, as with docker's --pid=host"};
}

std::optional<Finding> Watchdog::review_sum(const model::Placement& placement, const std::vector<Presence>& presences,
                                            Clock::time_point now) {
  std::uint64_t sum = 0;
  const Presence* largest = nullptr;
  for (const Presence& presence : presences) {
    if (presence.gpu != placement.index || presence.process.exiting || condemned_.contains(presence.process.id))
      continue;
    sum += presence.use.bytes;
    if (largest == nullptr || presence.use.bytes > largest->use.bytes) largest = &presence;
  }
  if (largest == nullptr || sum <= most_held_on(placement)) {
    over_since_.erase(placement.index);
    return std::nullopt;
  }
  if (now - over_since_.try_emplace(placement.index, now).first->second < kTolerated) return std::nullopt;
  over_since_.erase(placement.index);
  condemned_.insert(largest->process.id);
  return Finding{
      "OverLimit",
      text("stopping {}, which holds the most: the partition holds {} on GPU {}, over its limit of {}; "
           "give it more memory",
           describe(largest->process), approximate(sum), placement.index, approximate(placement.memory_limit_bytes)),
      largest->process.id};
}

}  // namespace tranche::host
