// What the daemon must still know after a crash. One thread does all of the work, in the order in which it was asked.
#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "base/worker.h"
#include "model/event.h"
#include "model/partition.h"
#include "store/database.h"

namespace tranche::store {

inline constexpr std::int64_t kEventsKept = 10'000;

class Store {
 public:
  explicit Store(const std::string& path);

  // The future is ready once the change is committed.
  std::future<void> add(const model::Partition& partition);
  // Replaces the record with its uid, which keeps its place in the order. An erased one stays erased.
  std::future<void> update(const model::Partition& partition);

  // Nobody waits for these. A partition that a crash keeps from being erased is found dead at the next start.
  void erase(const std::string& uid);
  void record(const model::Event& event);

  // Returns when all that was asked before has been done.
  void flush();

  // Oldest first.
  std::vector<model::Partition> partitions();
  std::vector<model::Event> events(const std::optional<std::string>& partition, std::int64_t after_id);

 private:
  Database database_;
  Worker writer_{"store"};
};

}  // namespace tranche::store
