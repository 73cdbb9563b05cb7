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
