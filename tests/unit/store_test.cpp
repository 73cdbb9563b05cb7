#include "store/store.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

#include "store/schema.h"
#include "support.h"

namespace tranche::store {
namespace {

// While it lasts, no file of this process grows past `bytes`.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

// While it lasts, this process can neither write nor sync a file that it has open: the descriptor is only a path's.
class FailingFile {
 public:
  explicit FailingFile(const std::string& path) {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      if (std::filesystem::read_symlink(entry) == path) number_ = std::stoi(entry.path().filename());
    }
    sound_ = Fd(dup(number_));
    EXPECT_EQ(dup2(open_file(path, O_PATH).get(), number_), number_);
  }
  ~FailingFile() { dup2(sound_.get(), number_); }

 private:
  int number_ = -1;
  Fd sound_;
};

// The whole log, which must verify.
std::vector<model::AuditRecord> verified(Store& store) {
  std::vector<model::AuditRecord> records;
  model::ChainVerifier verifier({});
  for (std::int64_t last = 1; std::ssize(records) < last;) {
    const model::AuditPage page = store.audit_page(std::ssize(records), model::kLargestAuditPage);
    for (const model::AuditRecord& record : page.records) verifier.add(records.emplace_back(record));
    last = page.last;
  }
  return records;
}

auto action(const char* value) { return testing::Field(&model::AuditRecord::action, value); }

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

TEST(Database, MigrationsAreAllOrNothing) {
  const Scratch scratch;
  const char* first = "CREATE TABLE t (a); INSERT INTO t VALUES (1)";
  Database(scratch / "db", {first}).sync();
  EXPECT_THAT(refusal([&] { Database(scratch / "db", {first, "DELETE FROM t", "NONSENSE"}); }), HasSubstr("syntax"));
  EXPECT_THAT(Database(scratch / "db", {first}).run("SELECT a FROM t"), ElementsAre(ElementsAre("1")));
}

TEST(Database, TransactionIsAllOrNothingAndARejectedStepIsUndoneAlone) {
  const Scratch scratch;
  Database database(scratch / "db", {"CREATE TABLE t (a UNIQUE)"});
  const auto insert_twice = [&] {
    database.run("INSERT INTO t VALUES (1)");
    database.run("INSERT INTO t VALUES (1)");
  };
  EXPECT_THROW(database.transaction(Survives::kKill, insert_twice), Rejected);
  database.transaction(Survives::kPowerLoss, [&] {
    database.run("INSERT INTO t VALUES (2)");
    EXPECT_THROW(database.step(insert_twice), Rejected);
  });
  EXPECT_THAT(database.run("SELECT a FROM t"), ElementsAre(ElementsAre("2")));
}

TEST(Database, FullDiskAtCreationLeavesNothingInTheWay) {
  const Scratch scratch;
  std::optional<FileSizeLimit> full(std::in_place, 0);
  const std::string message = refusal([&] { open_database(scratch / "db"); });
  full.reset();
  EXPECT_THAT(message, HasSubstr("disk"));
  EXPECT_THAT(Store(scratch / "db").partitions(), IsEmpty());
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
  open_database(scratch / "db").run("INSERT INTO partitions (uid, document) VALUES ('5f1c0a9e3b7d2c44', ?)", {record});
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

TEST(Store, ChangeAndItsRecordAreCommittedTogetherOrNotAtAll) {
  const Scratch scratch;
  Store store(scratch / "db");
  model::Partition partition = partition_of(kGiB);
  const auto create = [&](const char* uid) {
    partition.uid = uid;
    const Store::Errand errand(store, {.action = "create", .partition = partition.name});
    store.add(partition).get();
    EXPECT_TRUE(errand.taken());
  };
  create("a");
  EXPECT_THROW(create("a"), Rejected);
  open_database(scratch / "db").run("CREATE TRIGGER no BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'no'); END");
  EXPECT_THROW(create("b"), Rejected);
  EXPECT_EQ(store.partitions().size(), 1);
  EXPECT_THAT(verified(store), ElementsAre(action("create")));
}

TEST(Store, FullDiskFailsChangesAndKeepsWhatHasHappenedForLater) {
  const Scratch scratch;
  Store store(scratch / "db");
  std::optional<FileSizeLimit> full(std::in_place, std::filesystem::file_size(scratch / "db-wal"));
  store.record({.reason = "Bypass"});
  const std::string change = refusal([&] { store.add(partition_of(kGiB)).get(); });
  for (std::size_t i = 0; i < kLargestBacklog + 1; ++i) store.audit({.action = "release"});
  store.flush();
  full.reset();
  store.flush();

  EXPECT_THAT(change, HasSubstr("disk"));
  EXPECT_THAT(store.partitions(), IsEmpty());
  const auto records = verified(store);
  ASSERT_EQ(records.size(), kLargestBacklog + 1);
  EXPECT_THAT(records.front(), action("Bypass"));
  EXPECT_THAT(records.back().detail, HasSubstr("2 records were lost"));
}

TEST(Store, WritesItsBacklogUnaskedAfterASyncHasFailed) {
  const Scratch scratch;
  std::atomic<std::int64_t> published = 0;
  Store store(scratch / "db");
  store.publish_heads([&](const model::Anchor& head, bool) { published = head.number; });
  {
    const FailingFile log(scratch / "db-wal");
    EXPECT_THAT(refusal([&] { store.audit({.action = "release"}).get(); }), HasSubstr("disk"));
    // The sync is due in a second, and the store does what is due before it answers.
    std::this_thread::sleep_for(1s);
    refusal([&] { store.tenants(); });
  }
  ASSERT_TRUE(wait_until(30s, [&] { return published == 1; }));
  EXPECT_THAT(verified(store), ElementsAre(action("release")));
}

TEST(Store, RevocationThatCannotBeStoredFailsAndOneThatIsStoredLasts) {
  const Scratch scratch;
  const model::Token token = model::mint_token({.tenant = "search"});
  {
    Store store(scratch / "db");
    store.write({.issued_tokens = {token}}).get();
    std::optional<FileSizeLimit> full(std::in_place, 0);
    EXPECT_THROW(store.write({.revoked_tokens = {token.id}}).get(), Error);
    full.reset();
    EXPECT_FALSE(store.token(token.id).value().revoked);
    store.write({.revoked_tokens = {token.id}}).get();
    EXPECT_TRUE(store.token(token.id).value().revoked);
  }
  const model::Token stored = Store(scratch / "db").token(token.id).value();
  EXPECT_TRUE(stored.revoked);
  EXPECT_FALSE(stored.secret);
  EXPECT_TRUE(stored.matches(*token.secret));
  EXPECT_FALSE(stored.matches(stored.hash));
}

TEST(Store, TokenThatWasIssuedAsItsTenantWentIsNotTheNextTenants) {
  const Scratch scratch;
  Store store(scratch / "db");
  const model::Token late = model::mint_token({.tenant = "search"});
  const model::Token built_in = model::mint_token({.tenant = model::kDefaultTenant});
  store.write({.issued_tokens = {late, built_in}}).get();
  store.write({.tenants = {{"search"}, {model::kDefaultTenant}}}).get();
  EXPECT_TRUE(store.token(late.id).value().revoked);
  EXPECT_FALSE(store.token(built_in.id).value().revoked);
}

TEST(Store, NewsRingsForAnEventButNotForARecordAlone) {
  const Scratch scratch;
  Store store(scratch / "db");
  const Bell::Listener listener(store.news());
  const auto rung = [&] {
    store.audit({.action = "check"}).get();
    pollfd watched{listener.descriptor().get(), POLLIN};
    return poll(&watched, 1, 0) == 1;
  };
  EXPECT_FALSE(rung());
  store.record({.reason = "Admitted"});
  EXPECT_TRUE(rung());
  listener.reset();
  EXPECT_FALSE(rung());
}

TEST(RefusalLimit, StrangersShareOneAllowanceAndEachTokenHasItsOwn) {
  RefusalLimit limit;
  std::int64_t listed = 0;
  for (int i = 0; i < 100; ++i) listed += limit.admit({.time = "t", .actor = {"remote", text("10.0.0.{}", i)}}) ? 1 : 0;
  EXPECT_EQ(listed, kRefusalsListed);
  for (int i = 0; i < kRefusalsListed; ++i) limit.admit({.actor = {"token", "a"}});
  EXPECT_TRUE(limit.admit({.actor = {"token", "b"}}));
  const auto counted = limit.close();
  ASSERT_EQ(counted.size(), 1);
  EXPECT_EQ(counted[0].count, 100 - kRefusalsListed);
  EXPECT_EQ(counted[0].actor.account, "");
}

TEST(RefusalLimit, BoundsTheRecordsOfAnyNumberOfAccountsAndLosesNoCount) {
  RefusalLimit limit;
  std::int64_t listed = 0;
  for (int i = 0; i < 10'000; ++i) listed += limit.admit({.time = "t", .actor = {"peer", "", i % 100, i}}) ? 1 : 0;
  const auto counted = limit.close();
  EXPECT_EQ(listed, (kAccountsListed + 1) * kRefusalsListed);
  EXPECT_EQ(counted.size(), kAccountsListed + 1);
  for (const model::AuditRecord& record : counted) listed += record.count;
  EXPECT_EQ(listed, 10'000);
  EXPECT_TRUE(limit.idle());
  EXPECT_TRUE(limit.admit({.actor = {"peer", "", 0, 0}}));
}

}  // namespace
}  // namespace tranche::store
