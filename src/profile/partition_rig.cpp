#include "profile/partition_rig.h"

#include <algorithm>

#include "base/error.h"
#include "policy/sizing/margins.h"
#include "profile/sizes.h"
#include "wire/ledger.h"

namespace tranche::profile {
namespace {

// A program that never waits for the GPU could otherwise be a thousand launches ahead of its fence. This much still
// lets most programs prepare their next step meanwhile.
constexpr std::chrono::nanoseconds kWindow = 40ms;
constexpr Duration kBetweenReadings = 1ms;
constexpr Duration kTimeToMove = 5s;

}  // namespace

PartitionRig::PartitionRig(const client::Client& client, const model::Partition& partition, const model::Gpu& gpu,
                           const std::atomic<bool>& ended)
    : client_(client),
      name_(partition.name),
      limit_bytes_(partition.status.memory_limit_bytes()),
      gpu_(gpu),
      ended_(ended),
      ledger_(open_file(text("{}/{}", client.launch_spec(name_).directory, wire::kLedgerFile), O_RDWR),
              sizeof(wire::Ledger)) {
  ledger_.with<wire::Ledger>([](wire::Ledger& ledger) {
    ledger.probe.window_ns = kWindow.count();
    ledger.probe.counting = 1;
  });
}

std::optional<Rig::Moment> PartitionRig::next() {
  const bool ended = ended_;
  if (!ended) std::this_thread::sleep_for(kBetweenReadings);
  ledger_.with<wire::Ledger>([&](const wire::Ledger& ledger) {
    launches_ = std::max(launches_, ledger.probe.launches.load());
    // The daemon takes the ledger's own peak away every second.
    const std::uint64_t bytes = std::max(ledger.peak_bytes[0].load(), wire::used_bytes(ledger, 0));
    peak_bytes_ = std::max(peak_bytes_, std::min(bytes, gpu_.usable_bytes));
  });
  if (ended) return std::nullopt;
  return Moment{std::chrono::duration<double>(Clock::now() - began_).count(), launches_};
}

unsigned PartitionRig::fence(unsigned sms) {
  client_.resize(name_, {.compute_limit = std::optional(limit_for(sms, gpu_.layout.sms))});
  unsigned granted = 0;
  const bool moved = wait_until(kTimeToMove, [&] {
    for (const model::Partition& partition : client_.partitions(std::nullopt)) {
      for (const model::Placement& placement : partition.status.gpus) {
        if (placement.uuid != gpu_.uuid) continue;
        if (partition.name == name_) {
          granted = placement.fence != 0 ? gpu_.layout.sms_in(placement.fence) : gpu_.layout.sms;
        } else if (partition.status.active && launches_ > 0) {
          busy_neighbour_ = partition.name;
        }
      }
    }
    // Even an idle neighbour's request settles who has the SMs that are over, and so which sizes can be had.
    const unsigned slack = sms < gpu_.layout.sms ? gpu_.layout.group_size : 1;
    return (granted <= sms && sms - granted < slack) || ended_;
  });
  if (!moved) {
    fail(Code::kRefused,
         "{} was given {} SMs of GPU {} and not {}; profile it on a card where no other partition is busy", name_,
         granted, gpu_.index, sms);
  }
  return granted;
}

void PartitionRig::stop_counting() {
  ledger_.with<wire::Ledger>([](wire::Ledger& ledger) {
    ledger.probe.window_ns = 0;
    ledger.probe.counting = 0;
  });
}

std::vector<std::string> PartitionRig::doubts() const {
  std::vector<std::string> doubts;
  if (!busy_neighbour_.empty()) {
    doubts.push_back(
        text("{} was busy on the same GPU, which changes both the speeds and the DRAM use", busy_neighbour_));
  }
  ledger_.with<wire::Ledger>([&](const wire::Ledger& ledger) {
    if (const std::uint64_t unfenced = ledger.unfenced_launches; unfenced > 0) {
      doubts.push_back(
          text("{} launches could not follow the fence, so small sizes look faster than they are", unfenced));
    }
    if (ledger.refusals > 0) doubts.emplace_back("it was refused memory, so it may need more than its peak");
  });
  if (policy::sizing::is_an_engines_share(static_cast<double>(peak_bytes_) / kMiB,
                                          static_cast<double>(limit_bytes_) / kMiB)) {
    doubts.push_back(
        text("it took most of the {} that it saw, as vLLM and JAX do, and may need less; try a lower --memory",
             approximate(limit_bytes_)));
  }
  return doubts;
}

}  // namespace tranche::profile
