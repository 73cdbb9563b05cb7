#include "policy/queue.h"

#include <algorithm>

#include "base/error.h"
#include "policy/mig/berths.h"
#include "policy/selection.h"
#include "policy/tiers.h"

namespace tranche::policy {
namespace {

// If it were empty.
bool could_take(const Card& card, const model::Partition& partition) {
  const std::optional<std::string>& pool = partition.spec.mps_pool;
  if (pool ? card.find_pool(*pool) == nullptr : !card.pools.empty()) return false;
  const Card empty = card.emptied();
  return std::ranges::any_of(choose_ways(partition.spec).ways, [&](Way way) {
    if (way == Way::kSharedInstance || way == Way::kOwnInstance)
      return mig::find_berth(partition, model::Isolation::kMig, empty, true).berth.has_value();
    return !empty.is_divided() && bytes_on(card, partition.spec.memory_limit) <= empty.unreserved_bytes();
  });
}

class Usher {
 public:
  explicit Usher(Books books)
      : books_(std::move(books)), hosts_mps_obstacle_(books_.mps_obstacle), kept_for_(books_.cards.size()) {}

  void serve(model::Partition& partition) {
    model::PartitionStatus& status = partition.status;
    books_.mps_obstacle = mps_obstacle_of(partition);
    bool waits_for_room = false;
    try {
      books_.require_quota(partition);
      if (const auto setback = books_.setbacks.find(partition.name); setback != books_.setbacks.end())
        fail(Code::kRefused, "{}", setback->second);
      waits_for_room = true;
      model::PartitionStatus admitted = admit_in_turn(partition, books_.snapshot(partition.tenant));
      admitted.lifetime = status.lifetime;
      admitted.created = status.created;
      admitted.simulated = status.simulated;
      status = std::move(admitted);
      books_.enter(partition);
    } catch (const Error& refusal) {
      status.reason = refusal.what();
      if (!waits_for_room) return;
      if (!vacancy_) seek_vacancy(partition);
      keep_cards_for(partition);
    }
  }

  const std::optional<memory::Vacancy>& vacancy() const { return vacancy_; }

 private:
  std::string mps_obstacle_of(const model::Partition& partition) {
    if (const auto own = books_.mps_setbacks.find(partition.name); own != books_.mps_setbacks.end()) return own->second;
    return hosts_mps_obstacle_.empty() ? books_.mps_obstacles[partition.account] : hosts_mps_obstacle_;
  }

  model::PartitionStatus admit_in_turn(const model::Partition& partition, Snapshot snapshot) {
    model::PartitionStatus status = admit(partition, snapshot);
    const auto kept =
        std::ranges::find_if(status.gpus, [&](const model::Placement& part) { return !kept_for_[part.index].empty(); });
    if (kept == status.gpus.end()) return status;
    for (Card& card : snapshot.cards) {
      if (!kept_for_[card.gpu.index].empty()) card.gpu.obstacle = "it is kept";
    }
    try {
      return admit(partition, snapshot);
    } catch (const Error&) {
      fail(Code::kRefused, "\"{}\" is ahead of it in the queue for GPU {}", kept_for_[kept->index], kept->index);
    }
  }

  void seek_vacancy(const model::Partition& partition) {
    const auto may_sleep = [](const Resident& resident) { return resident.reserved_asleep_bytes.has_value(); };
    const auto has_sleepers = [&](const Card& card) { return std::ranges::any_of(card.residents, may_sleep); };
    if (std::ranges::none_of(books_.cards, has_sleepers)) return;
    Snapshot all_asleep = books_.snapshot(partition.tenant);
    for (Card& card : all_asleep.cards) {
      for (Resident& resident : card.residents) {
        resident.reserved_bytes = resident.reserved_asleep_bytes.value_or(resident.reserved_bytes);
      }
    }
    try {
      memory::Vacancy vacancy{partition.name};
      for (const model::Placement& part : admit_in_turn(partition, all_asleep).gpus) {
        if (part.instance && part.instance->uuid.empty()) return;
        const Card card = all_asleep.cards[part.index].around(part, true);
        vacancy.most_promised_bytes[part.memory_domain()] =
            card.reserved_bytes() + card.unreserved_bytes() - part.memory_request_bytes;
      }
      vacancy_ = std::move(vacancy);
    } catch (const Error&) {
      // It waits for something else too, so nobody should sleep for it.
    }
  }

  void keep_cards_for(const model::Partition& partition) {
    const model::PartitionSpec& spec = partition.spec;
    std::vector<const Card*> candidates = select_cards(spec, books_.cards);
    std::erase_if(candidates, [&](const Card* card) { return !could_take(*card, partition); });
    // In parts of the card, of whichever it lacks more.
    std::ranges::stable_sort(candidates, {}, [&](const Card* card) {
      const std::uint64_t bytes = minus(bytes_on(*card, spec.memory_request), card->unreserved_bytes());
      const Share compute = spec.requested_compute() - (kWholeShare - card->compute_requested());
      return std::max<std::uint64_t>(bytes * kWholeShare.basis_points / card->gpu.usable_bytes, compute.basis_points);
    });
    candidates.resize(std::min<std::size_t>(candidates.size(), partition.spec.gpu_count));
    for (const Card* card : candidates) {
      if (kept_for_[card->gpu.index].empty()) kept_for_[card->gpu.index] = partition.name;
    }
  }

  Books books_;  // with the MPS obstacle of the partition that is being served
  const std::string hosts_mps_obstacle_;
  std::vector<std::string> kept_for_;  // by card
  std::optional<memory::Vacancy> vacancy_;
};

}  // namespace

ServedQueue serve_queue(std::vector<model::Partition> waiting, Books books) {
  Usher usher(std::move(books));
  for (const model::Priority priority : model::kPriorities) {
    for (model::Partition& partition : waiting) {
      if (partition.spec.priority == priority) usher.serve(partition);
    }
  }
  return {std::move(waiting), usher.vacancy()};
}

}  // namespace tranche::policy
