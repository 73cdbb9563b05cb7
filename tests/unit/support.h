#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "model/partition.h"
#include "policy/books.h"

namespace tranche {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline constexpr model::SmLayout kH100{.sms = 132, .group_size = 8, .groups = 15, .leftover = 12};

// The message of the Error that `action` throws.
template <typename Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was refused";
}

// What `ask` answers while this process can open nothing.
template <typename Question>
auto without_descriptors(Question ask) {
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  auto answer = ask();
  setrlimit(RLIMIT_NOFILE, &usual);
  return answer;
}

class Scratch {
 public:
  Scratch() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { remove_tree(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = "/tmp/tranche-unit-XXXXXX";
};

inline model::Partition partition_of(std::uint64_t bytes) {
  return {.name = "job", .spec = {.memory_request = bytes, .memory_limit = bytes}};
}

// Empty cards that each have room for 15 GiB and not for 16, and the tenants "default" and "team" with no quota.
inline policy::Books books_of(unsigned cards) {
  policy::Books books{.tenants = {{model::kDefaultTenant}, {"team"}}};
  for (unsigned index = 0; index < cards; ++index) {
    books.cards.push_back({{index, text("GPU-{}abc", index), "H100", index, 16384 * kMiB, 15984 * kMiB, kH100}});
  }
  return books;
}

inline model::Partition pending(const std::string& name, unsigned gib, const char* tenant = model::kDefaultTenant) {
  model::Partition partition = partition_of(gib * kGiB);
  partition.name = name;
  partition.tenant = tenant;
  partition.status = {.state = model::State::kPending, .lifetime = {.declared = true}};
  return partition;
}

inline bool waits(const model::Partition& partition) { return partition.status.state == model::State::kPending; }

inline std::vector<unsigned> gpus_of(const model::Partition& partition) {
  std::vector<unsigned> gpus;
  for (const model::Placement& placement : partition.status.gpus) gpus.push_back(placement.index);
  return gpus;
}

inline policy::Books with_residents(policy::Books books, const std::vector<model::Partition>& partitions) {
  for (const model::Partition& partition : partitions) {
    if (!waits(partition)) books.enter(partition);
  }
  return books;
}

// A card or a quota that the admitted partitions exceed, or nothing. It adds up their specs, and trusts no books.
inline std::string excess(const policy::Books& host, const std::vector<model::Partition>& partitions) {
  std::map<unsigned, model::Usage> by_card;
  std::map<std::string, model::Usage> by_tenant;
  for (const model::Partition& partition : partitions) {
    if (waits(partition)) continue;
    ++by_tenant[partition.tenant].partitions;
    for (const unsigned gpu : gpus_of(partition)) {
      for (model::Usage* usage : {&by_card[gpu], &by_tenant[partition.tenant]}) {
        usage->memory_bytes += std::get<std::uint64_t>(partition.spec.memory_limit);
        usage->compute += partition.spec.requested_compute();
      }
    }
  }
  for (const auto& [gpu, usage] : by_card) {
    const policy::Card& card = host.cards.at(gpu);
    if (usage.memory_bytes + card.set_aside_bytes > card.gpu.usable_bytes) return text("the memory of GPU {}", gpu);
    if (usage.compute > kWholeShare) return text("the compute of GPU {}", gpu);
  }
  for (const model::Tenant& tenant : host.tenants) {
    const model::Usage& usage = by_tenant[tenant.name];
    if (usage.memory_bytes > tenant.quota.memory_bytes.value_or(usage.memory_bytes) ||
        usage.compute > tenant.quota.compute.value_or(usage.compute) ||
        usage.partitions > tenant.quota.partitions.value_or(usage.partitions)) {
      return text("the quota of {}", tenant.name);
    }
  }
  return {};
}

// For properties: a number from `least` to `most`.
using Draw = unsigned (*)(unsigned least, unsigned most);

// Only "team" may have a quota.
inline policy::Books any_books(Draw draw) {
  policy::Books books = books_of(draw(1, 3));
  books.placement = draw(0, 1) == 0 ? model::Packing::kPack : model::Packing::kSpread;
  for (policy::Card& card : books.cards) card.set_aside_bytes = draw(0, 2) * kGiB;
  model::Quota& quota = books.tenants.back().quota;
  if (draw(0, 1) == 1) quota.memory_bytes = draw(4, 40) * kGiB;
  if (draw(0, 1) == 1) quota.compute = Share::percent(draw(30, 200));
  if (draw(0, 1) == 1) quota.partitions = draw(1, 5);
  return books;
}

// It fits the cards of `any_books` when they are empty.
inline model::Partition any_partition(Draw draw, const std::string& name, const policy::Books& books) {
  model::Partition partition = pending(name, draw(1, 12), draw(0, 2) == 0 ? "team" : model::kDefaultTenant);
  partition.spec.priority = model::kPriorities.at(draw(0, 2));
  if (draw(0, 1) == 1) partition.spec.compute_request = Share::percent(draw(1, 70));
  if (draw(0, 3) == 3) partition.spec.gpu_count = draw(1, books.cards.size());
  return partition;
}

}  // namespace tranche
