#include "policy/admission.h"

#include "support.h"

#include <rapidcheck/gtest.h>

namespace tranche::policy {
namespace {

using model::Isolation;
using model::Partition;

// Cards of 16,384 MiB, of which the driver keeps 400.
Snapshot host_of(const std::vector<std::string>& models) {
  Snapshot snapshot{.tenant = {"team"}};
  for (const std::string& name : models) {
    const auto index = static_cast<unsigned>(snapshot.cards.size());
    snapshot.cards.push_back({{index, text("GPU-{}abc", index), name, index, 16384 * kMiB, 15984 * kMiB, kH100}});
  }
  return snapshot;
}

// Admits it and moves it in. Returns its GPUs.
std::vector<unsigned> place(const Partition& partition, Snapshot& snapshot) {
  const model::PartitionStatus status = admit(partition, snapshot);
  std::vector<unsigned> gpus;
  for (const model::Placement& placement : status.gpus) {
    gpus.push_back(placement.index);
    snapshot.cards[placement.index].residents.push_back({.name = partition.name,
                                                         .limit_bytes = placement.memory_limit_bytes,
                                                         .compute_request = partition.spec.requested_compute(),
                                                         .under_mps = status.isolation == Isolation::kMps});
  }
  return gpus;
}

std::string why_not(const Partition& partition, const Snapshot& snapshot) {
  return refusal([&] { admit(partition, snapshot); });
}

TEST(Admission, RefusalGivesTheShortfallAndTheHolders) {
  Snapshot snapshot = host_of({"H100"});
  place(partition_of(10 * kGiB), snapshot);
  snapshot.cards[0].outsiders = {{"process 7", 2 * kGiB}};
  EXPECT_THAT(why_not(partition_of(4 * kGiB), snapshot),
              AllOf(HasSubstr("needs 4 GiB"), HasSubstr("478 MiB short"), HasSubstr("\"job\" has 10 GiB"),
                    HasSubstr("outside Tranche hold 2 GiB (process 7)")));
}

TEST(Admission, CountsTheLimitAndNotTheRequest) {
  Partition partition = partition_of(kGiB);
  partition.spec.memory_limit = 16 * kGiB;
  EXPECT_THAT(why_not(partition, host_of({"H100"})), HasSubstr("needs 16 GiB"));
}

TEST(Admission, MemoryThatNoProcessOwnsIsOutsideUnlessAPartitionAccountsForIt) {
  Card card = host_of({"H100"}).cards[0];
  card.used_bytes = 3 * kGiB + kContextOverheadBytes;
  card.residents = {{.limit_bytes = 4 * kGiB, .held_bytes = kGiB, .contexts = 1}};
  EXPECT_EQ(card.outside_bytes(), 2 * kGiB);
  card.residents[0].held_bytes = 3 * kGiB;
  EXPECT_EQ(card.outside_bytes(), 0);
}

TEST(Admission, SharesThatAddUpToTheCardFit) {
  Snapshot snapshot = host_of({"H100"});
  Partition quarter = partition_of(0);
  quarter.spec.memory_request = quarter.spec.memory_limit = Share::percent(25);
  for (int i = 0; i < 4; ++i) place(quarter, snapshot);
  EXPECT_LT(snapshot.cards[0].unreserved_bytes(), 128 * kMiB);
}

TEST(Admission, TwoLatencyPartitionsFillTheCompute) {
  Snapshot snapshot = host_of({"H100"});
  Partition latency = partition_of(kGiB);
  latency.spec.priority = model::Priority::kLatency;
  EXPECT_EQ(admit(latency, snapshot).gpus[0].requested_sms, 64);
  place(latency, snapshot);
  place(latency, snapshot);
  EXPECT_THAT(why_not(latency, snapshot), AllOf(HasSubstr("50% short"), HasSubstr("\"job\" has 50%")));
  EXPECT_THAT(place(partition_of(kGiB), snapshot), ElementsAre(0));
}

TEST(Admission, PacksOntoTheFullestCardThatFits) {
  Snapshot snapshot = host_of({"H100", "H100", "H100"});
  snapshot.cards[1].residents = {{.limit_bytes = 8 * kGiB}};
  EXPECT_THAT(place(partition_of(4 * kGiB), snapshot), ElementsAre(1));
  EXPECT_THAT(place(partition_of(4 * kGiB), snapshot), ElementsAre(0));
  Partition pair = partition_of(13 * kGiB);
  pair.spec.gpu_count = 2;
  EXPECT_THAT(why_not(pair, snapshot), HasSubstr("fits on 1 of 3 GPUs"));
}

TEST(Admission, SelectsByIndexUuidOrWholeWordsOfTheModel) {
  const std::pair<const char*, unsigned> cases[] = {{"2", 2}, {"GPU-1a", 1}, {"l4", 1}, {"4090", 3}, {"A100-40GB", 2}};
  for (const auto& [selector, index] : cases) {
    Snapshot snapshot = host_of({"NVIDIA L40", "NVIDIA L4", "NVIDIA A100-SXM4-40GB", "NVIDIA GeForce RTX 4090"});
    Partition partition = partition_of(kGiB);
    partition.spec.gpu_select = selector;
    EXPECT_THAT(place(partition, snapshot), ElementsAre(index)) << selector;
  }
}

TEST(Admission, KeepsWithinTheVisibleDevicesAsCudaReadsThem) {
  Snapshot snapshot = host_of({"H100", "H100", "H100"});
  Partition partition = partition_of(kGiB);
  partition.spec.gpu_count = 2;
  partition.spec.visible_gpus = "2,GPU-1";
  EXPECT_THAT(place(partition, snapshot), ElementsAre(1, 2));
  for (const char* too_few : {"", "2,2", "2,-1,1", "GPU-,1", "NoDevFiles"}) {
    partition.spec.visible_gpus = too_few;
    EXPECT_THAT(why_not(partition, snapshot), HasSubstr("CUDA_VISIBLE_DEVICES")) << too_few;
  }
}

TEST(Admission, QuotasCountEveryGpu) {
  Snapshot snapshot = host_of({"H100", "H100"});
  Partition partition = partition_of(3 * kGiB);
  partition.spec.gpu_count = 2;
  partition.spec.compute_request = Share::percent(40);
  snapshot.tenant.usage = {kGiB, Share::percent(30), 1};

  snapshot.tenant.quota = {.memory_bytes = 4 * kGiB};
  EXPECT_THAT(why_not(partition, snapshot), HasSubstr("quota of 4 GiB, 3 GiB short"));
  snapshot.tenant.quota = {.compute = Share::percent(100)};
  EXPECT_THAT(why_not(partition, snapshot), HasSubstr("quota of 100%, 10% short"));
  snapshot.tenant.quota = {.partitions = 1};
  EXPECT_THAT(why_not(partition, snapshot), HasSubstr("needs a partition"));
  snapshot.tenant.quota = {7 * kGiB, Share::percent(110), 2};
  EXPECT_THAT(place(partition, snapshot), ElementsAre(0, 1));
}

TEST(Admission, FullMpsServerMeansTimesliceOrARefusal) {
  Snapshot snapshot = host_of({"H100"});
  Partition partition = partition_of(100 * kMiB);
  for (unsigned i = 0; i < kMpsContexts; ++i) place(partition, snapshot);
  EXPECT_EQ(snapshot.cards[0].mps_contexts(), kMpsContexts);
  const model::PartitionStatus status = admit(partition, snapshot);
  EXPECT_EQ(status.isolation, Isolation::kTimeslice);
  EXPECT_THAT(status.reason, HasSubstr("48 MPS contexts"));
  partition.spec.isolation = Isolation::kMps;
  EXPECT_THAT(why_not(partition, snapshot), HasSubstr("all 48 in use"));
}

TEST(Admission, LimitGoesToACardThatCanBeFenced) {
  Snapshot snapshot = host_of({"V100", "H100"});
  snapshot.cards[0].gpu.layout = {.sms = 80};
  Partition partition = partition_of(kGiB);
  partition.spec.compute_limit = Share::percent(40);
  EXPECT_THAT(place(partition, snapshot), ElementsAre(1));
  partition.spec.gpu_select = "V100";
  EXPECT_THAT(why_not(partition, snapshot), HasSubstr("green contexts"));
}

RC_GTEST_PROP(Admission, NeverOverbooksAndRefusesOnlyWhatFitsNowhere, ()) {
  Snapshot snapshot = host_of({"H100", "H100"});
  snapshot.cards[0].used_bytes = *rc::gen::inRange<std::uint64_t>(0, 8 * kGiB);
  for (const auto bytes : *rc::gen::container<std::vector<std::uint64_t>>(rc::gen::inRange(kMiB, 9 * kGiB))) {
    const bool fits =
        std::ranges::any_of(snapshot.cards, [&](const Card& card) { return card.unreserved_bytes() >= bytes; });
    bool admitted = false;
    refusal([&] { admitted = !place(partition_of(bytes), snapshot).empty(); });
    RC_ASSERT(admitted == fits);
  }
  for (const Card& card : snapshot.cards) {
    RC_ASSERT(card.reserved_bytes() + card.used_bytes + kMpsServerBytes +
                  card.residents.size() * kContextOverheadBytes <=
              card.gpu.usable_bytes);
  }
}

}  // namespace
}  // namespace tranche::policy
