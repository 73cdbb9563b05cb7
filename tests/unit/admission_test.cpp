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

TEST(Admission, CardThatCannotBeFencedTakesALimit) {
  Snapshot snapshot = host_of({"V100"});
  snapshot.cards[0].gpu.layout = {.sms = 80};
  Partition partition = partition_of(kGiB);
  partition.spec.compute_limit = Share::percent(40);
  EXPECT_THAT(place(partition, snapshot), ElementsAre(0));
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

// Moves in a partition that has a request, and counts it against the tenant.
Partition running(const char* name, unsigned percent, Snapshot& snapshot, unsigned gpus = 1) {
  Partition partition = partition_of(kGiB);
  partition.name = name;
  partition.spec.compute_request = Share::percent(percent);
  partition.spec.gpu_count = gpus;
  partition.status = admit(partition, snapshot);
  place(partition, snapshot);
  snapshot.tenant.usage.compute += Share::percent(percent * gpus);
  return partition;
}

model::PartitionPatch request_of(unsigned percent) { return {.compute_request = Share::percent(percent)}; }

std::string why_not(const Partition& partition, const model::PartitionPatch& patch, const Snapshot& snapshot) {
  return refusal([&] { admit_resize(partition, patch, snapshot); });
}

TEST(Resize, NeedsRoomOnEachGpuBesideTheOthersRequests) {
  Snapshot snapshot = host_of({"H100", "H100"});
  const Partition pair = running("pair", 30, snapshot, 2);
  snapshot.cards[1].residents.push_back({.name = "chat", .compute_request = Share::percent(50)});
  const Partition resized = admit_resize(pair, request_of(50), snapshot);
  EXPECT_EQ(resized.spec.requested_compute(), Share::percent(50));
  EXPECT_EQ(resized.status.gpus.at(1).requested_sms, 64);
  EXPECT_THAT(why_not(pair, request_of(51), snapshot),
              HasSubstr(R"(GPU 1 has 50% unreserved, 1% short: "chat" has 50%;)"));
}

TEST(Resize, IsHeldOnlyToTheComputeQuotaAndOnlyWhenItGrows) {
  Snapshot snapshot = host_of({"H100", "H100"});
  const Partition pair = running("pair", 30, snapshot, 2);
  running("other", 10, snapshot);
  snapshot.tenant.quota = {.memory_bytes = kMiB, .compute = Share::percent(90), .partitions = 0};
  EXPECT_NO_THROW(admit_resize(pair, request_of(40), snapshot));
  EXPECT_THAT(why_not(pair, request_of(41), snapshot), HasSubstr("80% left of its quota of 90%, 2% short"));
  snapshot.tenant.quota.compute = Share::percent(5);
  EXPECT_NO_THROW(admit_resize(pair, request_of(29), snapshot));
  EXPECT_NO_THROW(admit_resize(pair, {.compute_limit = Share::percent(80)}, snapshot));
}

TEST(Resize, IsValidatedWithWhatItLeavesAlone) {
  Snapshot snapshot = host_of({"H100"});
  Partition partition = running("job", 30, snapshot);
  partition.spec.compute_limit = Share::percent(40);
  EXPECT_THAT(why_not(partition, request_of(41), snapshot), HasSubstr("above the limit of 40%"));
  EXPECT_THAT(why_not(partition, {.compute_limit = Share::percent(29)}, snapshot), HasSubstr("request of 30%"));
  EXPECT_THAT(why_not(partition, {.compute_limit = Share::percent(101)}, snapshot), HasSubstr("more than a card"));
  partition.status.state = model::State::kStopping;
  EXPECT_THAT(why_not(partition, request_of(10), snapshot), HasSubstr("it is stopping"));
}

TEST(Resize, LatencysDefaultNeedsRoomLikeAnyRequest) {
  Snapshot snapshot = host_of({"H100"});
  Partition chat = running("chat", 10, snapshot);
  chat.spec.priority = model::Priority::kLatency;
  running("other", 60, snapshot);
  EXPECT_THAT(why_not(chat, {.compute_request = model::PartitionPatch::Setting()}, snapshot), HasSubstr("needs 50%"));
}

RC_GTEST_PROP(Resize, NeverOverbooksAndRefusesOnlyWhatDoesNotFit, ()) {
  Snapshot snapshot = host_of({"H100"});
  std::vector<Partition> partitions{running("a", 0, snapshot), running("b", 0, snapshot), running("c", 0, snapshot)};
  const Share quota = Share::percent(*rc::gen::inRange(1U, 150U));
  snapshot.tenant.quota.compute = quota;
  Card& card = snapshot.cards[0];
  for (const unsigned percent : *rc::gen::container<std::vector<unsigned>>(rc::gen::inRange(0U, 101U))) {
    const auto which = *rc::gen::inRange<std::size_t>(0, partitions.size());
    const Share total = card.compute_requested() - card.residents[which].compute_request + Share::percent(percent);
    bool admitted = false;
    refusal([&] {
      partitions[which] = admit_resize(partitions[which], request_of(percent), snapshot);
      admitted = true;
    });
    RC_ASSERT(admitted == (total <= std::min(quota, kWholeShare)));
    card.residents[which].compute_request = partitions[which].spec.requested_compute();
    snapshot.tenant.usage.compute = card.compute_requested();
  }
}

}  // namespace
}  // namespace tranche::policy
