#include "store/refusal_limit.h"

namespace tranche::store {

bool RefusalLimit::admit(const model::AuditRecord& refusal) {
  const bool listed = tallies_.contains(refusal.actor.uid) || tallies_.size() < kAccountsListed;
  const model::Actor actor = listed ? refusal.actor : model::Actor{refusal.actor.kind};
  Tally& tally = tallies_.try_emplace(actor.uid, Tally{actor}).first->second;
  if (++tally.refusals <= kRefusalsListed) return true;
  if (tally.actor.pid != actor.pid) tally.actor.pid = model::kUnknownId;
  if (tally.first_time.empty()) tally.first_time = refusal.time;
  tally.last_time = refusal.time;
  return false;
}

std::vector<model::AuditRecord> RefusalLimit::close() {
  std::vector<model::AuditRecord> records;
  for (const auto& [uid, tally] : std::exchange(tallies_, {})) {
    const std::int64_t count = tally.refusals - kRefusalsListed;
    if (count <= 0) continue;
    records.push_back({.time = tally.last_time,
                       .actor = tally.actor,
                       .action = "request",
                       .outcome = "refused",
                       .detail = text("{} more refused or failed since {}", count, tally.first_time),
                       .count = count});
  }
  return records;
}

}  // namespace tranche::store
