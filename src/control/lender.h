// Shares out the cards' memory among partitions that borrow or sleep: puts the roster before policy/memory, and carries
// out its rulings. It belongs to the reconciler's thread. The next daemon needs only the allowances in the grants.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "control/roster.h"
#include "policy/memory/rulings.h"

namespace tranche::control {

class Lender {
 public:
  using Record =
      std::function<void(const LivePartition&, model::Severity, const std::string& reason, const std::string& message)>;

  Lender(Roster& roster, const std::vector<model::Gpu>& gpus, const model::Config& config, Record record);

  // Whether there is anything to share out. Otherwise every partition has its limit, and nothing else need be called.
  bool in_use() const;

  void observe(const std::vector<policy::Card>& cards);
  void set_vacancy(std::optional<policy::memory::Vacancy> vacancy) { vacancy_ = std::move(vacancy); }

  // A resize is made only after its commit. While the result lasts, these count with the larger of their two requests.
  using Earmark = std::shared_ptr<const std::vector<model::Partition>>;
  Earmark earmark(std::vector<model::Partition> resized);

  // Brings each partition's `promised_bytes` up to date, for admission.
  void appraise() { snapshot(); }

  // Returns the partitions whose suspension it has changed, which need tending and another call.
  std::vector<LivePartition*> balance();

  // Why the host cannot take that much of the partition's memory, or nothing.
  std::string why_no_room_on_host(const LivePartition& live, std::uint64_t bytes) const;
  // Whether a copy of that size may stay pinned, beside those that the others were allowed.
  bool may_pin(const LivePartition& live, std::uint64_t bytes) const;

 private:
  policy::memory::Snapshot snapshot();
  policy::memory::Holder holder_of(LivePartition& live, Clock::time_point now) const;
  std::uint64_t request_of(const model::Partition& partition, unsigned gpu) const;
  bool lower_allowances(const policy::memory::Rulings& rulings, const policy::memory::Snapshot& seen);
  bool carry_out(LivePartition& live, const policy::memory::Holder& holder, const policy::memory::Ruling& ruling);

  Roster& roster_;
  const std::vector<model::Gpu>& gpus_;
  const std::vector<std::uint64_t> reserves_;
  const Size host_budget_;
  const std::optional<Size> pinned_budget_;
  const Duration turn_;
  const Record record_;
  std::vector<std::deque<std::uint64_t>> outside_bytes_;  // by card, in the latest surveys
  std::optional<policy::memory::Vacancy> vacancy_;
  Earmark::weak_type earmarked_;
  bool restricts_ = true;  // an earlier daemon may have
};

}  // namespace tranche::control
