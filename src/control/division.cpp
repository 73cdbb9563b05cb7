// Control's part in tiers: getting a place ready for a partition, declared MIG layouts, and advice.
#include <algorithm>

#include "base/error.h"
#include "control/control.h"
#include "launch/cgroup.h"
#include "policy/advice.h"
#include "policy/confinement.h"

namespace tranche::control {
namespace {

constexpr Duration kBetweenTidyings = 1s;

}  // namespace

// Null also where its account has gone, which the partition will give as the reason why it cannot start.
MpsService* Control::mps_for(const model::Partition& partition) {
  if (!partition.status.under_mps()) return nullptr;
  try {
    return &mps_.of(machine_.uid_of(partition.account), mps_.scope_of(partition.status));
  } catch (const Error&) {
    return nullptr;
  }
}

bool Control::is_ready(const model::Partition& partition) {
  if (const model::Placement& first = partition.status.gpus.front(); first.instance && first.traits.layout.sms == 0)
    return false;
  const MpsService* mps = mps_for(partition);
  // An engine waits for a faulted server by itself.
  return mps == nullptr || (mps->reachable() && (!mps->faulted() || partition.status.lifetime.declared));
}

// Takes one step towards is_ready(). Returns why MPS does not work, if so, and throws any other failure.
std::string Control::prepare(const model::Partition& partition) {
  const model::Placement& first = partition.status.gpus.front();
  if (first.instance) watch_queue();  // in case it ends up without a partition
  if (first.instance && first.instance->uuid.empty()) {
    divider_.provide(first.index, *first.instance);
  } else if (first.instance && first.traits.layout.sms == 0) {
    machine_.learn_traits(first.instance->uuid);
  } else if (MpsService* mps = mps_for(partition); mps != nullptr && first.pool) {
    // Another account's is idle, or this partition would not have been admitted, but it still has the SMs.
    for (MpsService* other : mps_.all()) {
      if (other != mps && other->scope() == mps->scope()) other->rest();
    }
    if (const std::string obstacle = mps->ensure(); !obstacle.empty())
      fail(Code::kRefused, "{} cannot use the pool \"{}\": {}", partition.name, first.pool->spec.name, obstacle);
  } else if (mps != nullptr) {
    return mps->faulted() ? "its server has not yet recovered from a GPU fault" : mps->ensure();
  }
  return {};
}

void Control::refresh(Survey& survey) {
  if (divider_.is_stale(survey)) survey = divider_.survey();
}

// Without the partitions whose instance has vanished, which hold nothing and are about to be stopped.
std::vector<policy::Card> Control::cards(const Survey& survey) {
  std::vector<policy::Card> all = reconciler_.call([&] {
    reconciler_.tend_all();
    return reconciler_.cards(survey.cards);
  });
  for (policy::Card& card : all) {
    std::erase_if(card.residents, [&](const policy::Resident& resident) {
      return resident.instance && card.mig && !card.mig->has(resident.instance->uuid);
    });
  }
  return all;
}

void Control::tidy_instances(Survey& survey) {
  if (!divider_.may_need_tidying()) return;
  survey = divider_.survey();
  if (divider_.tidy(cards(survey)) || std::exchange(tidying_due_, true)) return;
  const auto again = [this] {
    const std::lock_guard admitting(admitting_);
    tidying_due_ = false;
    serve_queue();
  };
  queue_worker_.post(again, kBetweenTidyings);
}

model::MigOutcomes Control::declare_layouts(const std::vector<model::MigLayout>& layouts, bool dry_run) {
  const std::lock_guard admitting(admitting_);
  reconciler_.call([&] { require_running(); });
  model::MigOutcomes outcomes{divider_.declare(layouts, cards(divider_.survey()), dry_run), dry_run,
                              machine_.driver().simulate.has_value()};
  if (!dry_run) setbacks_.clear();
  serve_queue();
  return outcomes;
}

void Control::release_layouts() {
  const std::lock_guard admitting(admitting_);
  divider_.release();
  setbacks_.clear();
  serve_queue();
}

model::TierAdvice Control::advise(const model::Partition& partition, unsigned tenants) {
  validate(partition.spec);
  const Survey survey = divider_.survey();
  policy::Books host = reconciler_.call([&] {
    reconciler_.tend_all();
    return books(survey.cards, "");
  });
  model::TierAdvice advice = policy::advise(partition, tenants, std::move(host));
  advice.simulated = machine_.driver().simulate.has_value();
  return advice;
}

std::optional<std::string> Control::try_mps() {
  if (!mps_.has_common_cards()) return std::nullopt;
  return mps_.of(machine_.account().uid).check();
}

std::string Control::try_pools(const model::Gpu& gpu) {
  const std::lock_guard admitting(admitting_);
  MpsService& own = mps_.of(machine_.account().uid, MpsServices::scope_of_pools(gpu.uuid));
  const auto serves = [&](const MpsService* one) { return one->scope() == own.scope() && one->running(); };
  return std::ranges::any_of(mps_.all(), serves) ? "" : own.ensure();
}

// On the reconciler's thread.
void Control::require_confinement(const model::Manifests& manifests) {
  for (const model::Partition& wanted : manifests.partitions) {
    const std::string obstacle = policy::needs_device_cgroup(wanted.spec) ? launch::Cgroup::obstacle() : "";
    if (obstacle.empty()) continue;
    fail(Code::kRefused,
         "the engine of {} is {}, and needs a device cgroup, but {}; leave the engine out, and use a container",
         wanted.name, word(wanted.spec.trust), obstacle);
  }
  const Roster& roster = reconciler_.roster();
  policy::require_own_accounts(manifests, {roster.every_record(), roster.tenants(), machine_.account().name});
}

}  // namespace tranche::control
