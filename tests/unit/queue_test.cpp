#include "policy/queue.h"

#include <algorithm>
#include <functional>

#include "support.h"

#include <rapidcheck/gtest.h>

namespace tranche::policy {
namespace {

using model::Partition;
using model::Priority;
using Partitions = std::vector<Partition>;

unsigned draw(unsigned least, unsigned most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

Partitions any_queue(const Books& books, const std::string& prefix) {
  Partitions queue;
  for (unsigned left = draw(1, 10); left > 0; --left) {
    queue.push_back(any_partition(draw, text("{}{}", prefix, queue.size()), books));
  }
  return queue;
}

std::vector<std::string> admitted(const Partitions& partitions) {
  std::vector<std::string> names;
  for (const Partition& partition : partitions) {
    if (!waits(partition)) names.push_back(partition.name);
  }
  return names;
}

Partition with_priority(Partition partition, Priority priority) {
  partition.spec.priority = priority;
  return partition;
}

// Each card has one resident, of these sizes.
Books holding(const std::vector<unsigned>& gib) {
  Books books = books_of(gib.size());
  for (Card& card : books.cards) card.residents = {{.name = "old", .limit_bytes = gib[card.gpu.index] * kGiB}};
  return books;
}

TEST(Books, EnterAndAmendBookEveryCardAndTheTenant) {
  Books books = books_of(2);
  Partition pair = pending("pair", 4, "team");
  pair.spec.gpu_count = 2;
  pair.spec.compute_request = Share::percent(30);
  pair.status = admit(pair, books.snapshot("team"));
  books.enter(pair);
  const model::Usage& usage = books.tenant("team").usage;
  EXPECT_EQ(usage.memory_bytes, 8 * kGiB);
  EXPECT_EQ(usage.compute, Share::percent(60));

  // It holds 3 GiB on the second card, and those stay booked.
  pair.status.gpus[1].memory_used_bytes = 3 * kGiB;
  const model::PartitionPatch patch{Share::percent(10), std::nullopt, kGiB, kGiB};
  books.amend(pair, admit_resize(pair, patch, books.snapshot("team")));
  EXPECT_EQ(books.cards[0].reserved_bytes(), kGiB);
  EXPECT_EQ(books.cards[1].reserved_bytes(), 3 * kGiB);
  EXPECT_EQ(books.cards[1].compute_requested(), Share::percent(10));
  EXPECT_EQ(usage.memory_bytes, 4 * kGiB);
  EXPECT_EQ(usage.compute, Share::percent(20));
  EXPECT_EQ(usage.partitions, 1);
  EXPECT_EQ(books.tenant("default").usage.partitions, 0);
}

TEST(Books, WhatIsPossibleIgnoresResidentsUsageAndPassingFaults) {
  Books books = holding({15});
  books.cards[0].gpu.obstacle = "it does not answer";
  books.tenant("team") = {"team", {.memory_bytes = 8 * kGiB}, {.memory_bytes = 6 * kGiB}};
  EXPECT_NO_THROW(books.require_possible(pending("a", 8, "team")));
  EXPECT_THAT(refusal([&] { books.require_quota(pending("a", 8, "team")); }), HasSubstr("2 GiB left of its quota"));
  EXPECT_THAT(refusal([&] { books.require_possible(pending("a", 9, "team")); }), HasSubstr("quota of 8 GiB"));
  EXPECT_THAT(refusal([&] { books.require_possible(pending("a", 16)); }), HasSubstr("needs 16 GiB"));
  EXPECT_THAT(refusal([&] { books.require_possible(pending("a", 1, "ghost")); }), HasSubstr("no tenant \"ghost\""));
}

TEST(Queue, ServesByPriorityAndThenByAge) {
  const Partitions queue{with_priority(pending("batch", 6), Priority::kBatch), pending("older", 6), pending("newer", 6),
                         with_priority(pending("latency", 6), Priority::kLatency)};
  EXPECT_THAT(admitted(serve_queue(queue, holding({6})).partitions), ElementsAre("latency"));
  EXPECT_THAT(admitted(serve_queue(queue, books_of(1)).partitions), ElementsAre("older", "latency"));
}

TEST(Queue, KeepsOnlyTheCardThatComesNearestToFitting) {
  const Partitions served =
      serve_queue({pending("big", 14), pending("a", 3), pending("b", 3)}, holding({10, 4})).partitions;
  EXPECT_THAT(admitted(served), ElementsAre("a"));
  EXPECT_THAT(gpus_of(served[1]), ElementsAre(0));
  EXPECT_THAT(served[0].status.reason, HasSubstr("needs 14 GiB"));
  EXPECT_EQ(served[2].status.reason, "\"big\" is ahead of it in the queue for GPU 1");
}

TEST(Queue, NobodyIsHeldUpByAQuotaOrByWhatCanNeverFit) {
  Books books = holding({10});
  books.tenant("team").quota.partitions = 0;
  const Partitions served =
      serve_queue({pending("over", 8, "team"), pending("huge", 16), pending("small", 1)}, books).partitions;
  EXPECT_THAT(admitted(served), ElementsAre("small"));
  EXPECT_THAT(served[0].status.reason, HasSubstr("quota"));
}

TEST(Queue, OnlyThoseThatCanDoWithoutMpsKeepTheirPlaceWhileItFails) {
  Partition first = pending("first", 8);
  first.account = "ann";
  Books of_account = holding({10}), of_its_own = holding({10});
  of_account.mps_obstacles["ann"] = of_its_own.mps_setbacks["first"] = "its server does not start";
  for (const Books& books : {of_account, of_its_own}) {
    first.spec.isolation = model::Isolation::kMps;
    const Partitions served = serve_queue({first, pending("small", 1)}, books).partitions;
    EXPECT_THAT(admitted(served), ElementsAre("small"));
    EXPECT_THAT(served[0].status.reason, HasSubstr("its server does not start"));
    EXPECT_EQ(served[1].status.isolation, model::Isolation::kMps);

    first.spec.isolation = model::Isolation::kAuto;
    EXPECT_THAT(admitted(serve_queue({first, pending("small", 1)}, books).partitions), ElementsAre());
  }
}

TEST(Queue, AdmissionKeepsTheAgeAndLifetimeAndDropsTheReason) {
  Partition partition = pending("a", 1);
  partition.status.created = "yesterday";
  partition.status.reason = "there was no room";
  const model::PartitionStatus status = serve_queue({partition}, books_of(1)).partitions.at(0).status;
  EXPECT_EQ(status.state, model::State::kStarting);
  EXPECT_EQ(status.created, "yesterday");
  EXPECT_TRUE(status.lifetime.declared);
  EXPECT_THAT(status.reason, IsEmpty());
}

RC_GTEST_PROP(Queue, NeverExceedsACardOrAQuotaAsPartitionsComeAndGo, ()) {
  const Books host = any_books(draw);
  Partitions running;
  for (const char* prefix : {"a", "b", "c"}) {
    for (const Partition& served : serve_queue(any_queue(host, prefix), with_residents(host, running)).partitions) {
      RC_ASSERT(served.status.gpus.size() == (waits(served) ? 0 : served.spec.gpu_count));
      RC_ASSERT(served.status.reason.empty() != waits(served));
      if (!waits(served)) running.push_back(served);
    }
    RC_ASSERT(excess(host, running) == "");
    std::erase_if(running, [](const Partition&) { return draw(0, 2) == 0; });
  }
}

RC_GTEST_PROP(Queue, NobodyIsAffectedByALowerPriorityOrAYoungerEqual, ()) {
  const Books host = any_books(draw);
  const Partitions queue = any_queue(host, "p");
  const Partitions served = serve_queue(queue, host).partitions;
  const unsigned chosen = draw(0, queue.size() - 1);
  const Priority priority = queue[chosen].spec.priority;
  Partitions ahead;
  for (unsigned index = 0; index < queue.size(); ++index) {
    const Priority other = queue[index].spec.priority;
    if (other < priority || (other == priority && index < chosen)) ahead.push_back(queue[index]);
  }
  ahead.push_back(queue[chosen]);
  const Partition last = serve_queue(ahead, host).partitions.back();
  RC_ASSERT(served[chosen].name == last.name);
  RC_ASSERT(gpus_of(served[chosen]) == gpus_of(last));
  RC_ASSERT(served[chosen].status.reason == last.status.reason);
}

// In each round the oldest resident leaves, and small partitions are waiting to take its place. The card that is kept
// can change to one that they have entered, so the wait may outlast the first residents.
RC_GTEST_PROP(Queue, AStreamOfSmallPartitionsCannotStarveALargeOne, ()) {
  constexpr unsigned kManyRounds = 100;
  const Books host = any_books(draw);
  Partitions running = serve_queue(any_queue(host, "old"), host).partitions;
  std::erase_if(running, waits);
  Partitions queue{any_partition(draw, "large", host)};
  queue[0].tenant = model::kDefaultTenant;
  queue[0].spec.priority = Priority::kStandard;
  for (unsigned round = 0; round < kManyRounds; ++round) {
    while (queue.size() < 5) queue.push_back(pending(text("small{}-{}", round, queue.size()), draw(1, 4)));
    queue = serve_queue(queue, with_residents(host, running)).partitions;
    if (!waits(queue[0])) return;
    std::ranges::remove_copy_if(queue, std::back_inserter(running), waits);
    std::erase_if(queue, std::not_fn(waits));
    RC_ASSERT(!running.empty());
    running.erase(running.begin());
  }
  RC_FAIL("it still waits: " + queue[0].status.reason);
}

}  // namespace
}  // namespace tranche::policy
