// The partitions that exist, and what follows from them by arithmetic alone. It belongs to the reconciler's thread.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "control/live_partition.h"
#include "host/arbiter.h"
#include "model/config.h"
#include "policy/card.h"

namespace tranche::control {

// A survey, sorted by whose each process is.
struct Attribution {
  std::map<const LivePartition*, std::vector<host::Presence>> presences;
  std::vector<policy::Card> cards;  // by index, without their residents

  const std::vector<host::Presence>& presences_of(const LivePartition& live) const;
};

class Roster {
 public:
  // `gpus` are all of the host's, by index.
  Roster(const std::vector<model::Gpu>& gpus, const model::Config& config, const host::Arbiter& arbiter)
      : gpus_(gpus),
        tenants_(config.tenants),
        reserves_(reserves_on(config, gpus)),
        pools_(pools_on(config.mps, gpus)),
        mps_multi_user_(config.mps_multi_user),
        failures_(gpus.size()),
        arbiter_(arbiter) {}

  std::list<LivePartition>& all() { return partitions_; }  // oldest first
  LivePartition* with_uid(const std::string& uid);
  LivePartition* named(const std::string& name);

  // The partitions that wait for room, oldest first.
  std::vector<model::Partition>& queue() { return queue_; }
  model::Partition* waiting(const std::string& name);
  const model::Partition* record(const std::string& name);  // whether it runs or waits
  std::vector<const model::Partition*> every_record() const;

  // With what they use. One from the configuration stays as it is there.
  std::vector<model::Tenant> tenants() const;
  void declare(const model::Tenant& tenant);
  void forget_tenant(const std::string& name);

  // Gives an adopted placement its pool again.
  void restore_pool(const std::string& name, model::Placement& placement) const;

  // Why a card is withdrawn, or nothing.
  const std::string& failure(unsigned gpu) const { return failures_.at(gpu); }
  void set_failure(unsigned gpu, const std::string& failure) { failures_.at(gpu) = failure; }

  // With the latest figures in its status.
  model::Partition report(const LivePartition& live) const;
  std::vector<model::Partition> reports() const;  // of all, those that wait last
  // With their peaks of memory, which begin anew. Those that have ended are given once.
  std::vector<model::Partition> sample_placed();
  std::vector<model::Partition> take_ended() { return std::exchange(ended_, {}); }
  void note_end(const LivePartition& live);  // while it still has its ledger
  // As they are stored, with their engines' status: the placed ones that `wanted` picks, and then all that wait.
  std::vector<model::Partition> records(const std::function<bool(const model::Partition&)>& wanted) const;
  std::vector<model::Partition> serving() const;  // with their state, and without the figures
  Attribution attribute(const std::vector<host::CardCensus>& survey) const;
  std::vector<policy::Card> cards(Attribution attribution) const;
  std::vector<host::Claim> claims() const;

 private:
  model::Partition sample(const LivePartition& live) const;

  const std::vector<model::Gpu>& gpus_;
  std::vector<model::Tenant> tenants_;
  const std::vector<std::uint64_t> reserves_;
  const std::vector<model::Pool> pools_;
  const bool mps_multi_user_;
  std::vector<std::string> failures_;  // by GPU
  const host::Arbiter& arbiter_;
  std::list<LivePartition> partitions_;
  std::vector<model::Partition> queue_;
  std::vector<model::Partition> ended_;
};

}  // namespace tranche::control
