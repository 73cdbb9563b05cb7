#include "store/store.h"

#include "support.h"

namespace tranche::store {
namespace {

TEST(Database, AppliesEachMigrationOnceAndRefusesANewerFile) {
  const Scratch scratch;
  const char* first = "CREATE TABLE t (a); INSERT INTO t VALUES (1)";
  Database(scratch / "db", {first}).run("INSERT INTO t VALUES (?)", {2});
  EXPECT_THAT(Database(scratch / "db", {first, "UPDATE t SET a = a * 10"}).run("SELECT a FROM t"),
              ElementsAre(ElementsAre("10"), ElementsAre("20")));
  EXPECT_THAT(refusal([&] { Database(scratch / "db", {first}); }), HasSubstr("newer Tranche"));
}

TEST(Database, FailedMigrationChangesNothing) {
  const Scratch scratch;
  EXPECT_THAT(refusal([&] { Database(scratch / "db", {"CREATE TABLE t (a); NONSENSE"}); }), HasSubstr("syntax"));
  EXPECT_THAT(Database(scratch / "db", {"CREATE TABLE t (b)"}).run("SELECT b FROM t"), IsEmpty());
}

TEST(Store, DamagedFileIsRefusedAndLeftAsItIs) {
  const Scratch scratch;
  const std::string damage(5000, 'x');
  replace_file(scratch / "db", damage);
  EXPECT_THAT(refusal([&] { Store store(scratch / "db"); }), HasSubstr("move it aside"));
  EXPECT_EQ(read_file(scratch / "db"), damage);
}

TEST(Store, PartitionsComeBackOldestFirst) {
  const Scratch scratch;
  {
    Store store(scratch / "db");
    model::Partition partition = partition_of(kGiB);
    for (const char* uid : {"c", "b", "a"}) {
      partition.uid = uid;
      store.add(partition).get();
    }
    EXPECT_THAT(refusal([&] { store.add(partition).get(); }), HasSubstr("UNIQUE"));
    store.erase("b");
  }
  const auto uid = [](const char* value) { return testing::Field(&model::Partition::uid, value); };
  EXPECT_THAT(Store(scratch / "db").partitions(), ElementsAre(uid("c"), uid("a")));
}

TEST(Store, UpdateKeepsTheOrderAndRevivesNothing) {
  const Scratch scratch;
  Store store(scratch / "db");
  model::Partition partition = partition_of(kGiB);
  for (const char* uid : {"a", "b", "c"}) {
    partition.uid = uid;
    store.add(partition).get();
  }
  store.erase("c");
  partition.spec.compute_limit = Share::percent(40);
  for (const char* uid : {"a", "c"}) {
    partition.uid = uid;
    store.update(partition).get();
  }
  const auto stored = Store(scratch / "db").partitions();
  ASSERT_EQ(stored.size(), 2);
  EXPECT_EQ(stored[0].uid, "a");
  EXPECT_EQ(stored[0].spec.compute_limit, Share::percent(40));
  EXPECT_FALSE(stored[1].spec.compute_limit);
}

TEST(Store, ReadsARecordOfTheFirstRelease) {
  const Scratch scratch;
  Store(scratch / "db").flush();
  const std::string record = R"({"apiVersion":"tranche/v1","kind":"Partition",
      "metadata":{"name":"chat","tenant":"default","uid":"5f1c0a9e3b7d2c44"},
      "spec":{"memory":{"request":"1Gi","limit":"1Gi"},"compute":{"request":"25%","limit":"40%"},
              "priority":"latency","trust":"trusted","isolation":"auto","gpus":{"count":1}},
      "status":{"state":"Starting","reason":"","created":"2026-12-01T09:00:00.000Z","isolation":"mps",
                "gpus":[{"index":0,"uuid":"GPU-0","memoryRequestBytes":1073741824,"memoryLimitBytes":1073741824,
                         "memoryUsedBytes":0,"requestedSms":32,"sms":132,"fence":null}],
                "memoryUsedBytes":0,"processes":0,"refusals":0,"unfencedLaunches":0,"warnings":[],"simulated":false}})";
  Database(scratch / "db", {""}).run("INSERT INTO partitions (uid, document) VALUES ('5f1c0a9e3b7d2c44', ?)", {record});
  const model::Partition partition = Store(scratch / "db").partitions().at(0);
  EXPECT_EQ(partition.spec.requested_compute(), Share::percent(25));
  EXPECT_EQ(partition.spec.compute_limit, Share::percent(40));
  EXPECT_FALSE(partition.status.active);
  EXPECT_EQ(partition.status.throttled_seconds, 0);
  const model::Placement& placement = partition.status.gpus.at(0);
  EXPECT_EQ(placement.requested_sms, 32);
  EXPECT_FALSE(placement.busy_percent || placement.compute_used_percent || placement.time_share);
}

TEST(Store, KeepsOnlyTheLatestEvents) {
  const Scratch scratch;
  Store store(scratch / "db");
  for (int i = 0; i < kEventsKept + 2; ++i) store.record({.partition = i % 2 == 0 ? "even" : "odd"});
  const auto events = store.events(std::nullopt, 0);
  ASSERT_EQ(events.size(), kEventsKept);
  EXPECT_EQ(events.front().id, 3);
  EXPECT_EQ(store.events("odd", kEventsKept - 2).size(), 2);
}

}  // namespace
}  // namespace tranche::store
