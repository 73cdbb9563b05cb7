#include "host/census.h"

#include "base/file.h"
#include "host/members.h"
#include "wire/directory.h"

namespace tranche::host {
namespace {

// Null if descriptors ran out, since the gaps would pass for answers for as long as the process lives.
std::shared_ptr<const Lineage> trace(const Process& process, const std::string& state_root) {
  constexpr std::size_t kLongest = 256;  // reused PIDs can close a loop
  const unsigned shortages = descriptor_shortages();
  Lineage lineage;
  for (std::optional<Process> next = process; next && lineage.ancestry.size() < kLongest;
       next = find_process(next->parent)) {
    lineage.ancestry.push_back(next->id);
    if (lineage.directory) continue;
    lineage.service = is_service(next->id.pid, state_root);
    if (lineage.service) break;
    lineage.directory = mounted_partition(next->id.pid, state_root);
    if (!lineage.directory) lineage.directory = process_variable(next->id.pid, wire::kDirectoryVariable);
  }
  return descriptor_shortages() == shortages ? std::make_shared<Lineage>(std::move(lineage)) : nullptr;
}

}  // namespace

std::vector<CardCensus> Census::take(const std::vector<model::GpuSample>& samples) {
  const std::lock_guard lock(mutex_);
  decltype(known_) present;
  std::vector<CardCensus> cards;
  for (const model::GpuSample& sample : samples) {
    CardCensus& card = cards.emplace_back(CardCensus{sample.used_bytes});
    for (const model::GpuProcess& use : sample.processes) {
      const auto process = find_process(use.pid);
      if (!process) continue;
      auto& lineage = known_[process->id];
      if (!lineage) lineage = trace(*process, state_root_);
      if (!lineage) continue;
      present.emplace(process->id, lineage);
      card.sightings.push_back({use, *process, lineage});
    }
  }
  known_ = std::move(present);
  return cards;
}

}  // namespace tranche::host
