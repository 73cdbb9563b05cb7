// A running partition as a sweep's rig: the daemon moves its fence, and its guests count launches in the ledger.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "client/client.h"
#include "host/shared_page.h"
#include "profile/sweep.h"

namespace tranche::profile {

class PartitionRig : public Rig {
 public:
  using DramMeter = std::function<std::optional<double>()>;

  // The partition must have had a fence, or its guests count nothing. `ended` may be set by any thread.
  PartitionRig(const client::Client& client, const model::Partition& partition, const model::Gpu& gpu,
               const std::atomic<bool>& ended);

  void meter_with(DramMeter meter) { meter_ = std::move(meter); }

  std::optional<Moment> next() override;
  unsigned fence(unsigned sms) override;
  std::optional<double> dram() override { return meter_ ? meter_() : std::nullopt; }

  // Its launches are no longer counted or held back. Memory is still watched.
  void stop_counting();

  std::uint64_t launches() const { return launches_; }
  std::uint64_t peak_bytes() const { return peak_bytes_; }

  // What makes the measurements doubtful.
  std::vector<std::string> doubts() const;

 private:
  const client::Client& client_;
  std::string name_;
  std::uint64_t limit_bytes_;
  model::Gpu gpu_;
  const std::atomic<bool>& ended_;
  host::SharedPage ledger_;
  DramMeter meter_;
  Clock::time_point began_ = Clock::now();
  std::uint64_t launches_ = 0;
  std::uint64_t peak_bytes_ = 0;
  std::string busy_neighbour_;
};

}  // namespace tranche::profile
