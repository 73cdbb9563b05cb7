#include "store/store.h"

#include "model/codec.h"

namespace tranche::store {
namespace {

// A database's version is the number of these that it has had. Released entries never change.
std::vector<const char*> migrations() {
  return {R"(
    CREATE TABLE partitions (id INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, document TEXT NOT NULL);
    CREATE TABLE events (
      id INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT NOT NULL, severity TEXT NOT NULL, reason TEXT NOT NULL,
      partition_name TEXT NOT NULL, partition_uid TEXT NOT NULL, tenant TEXT NOT NULL, message TEXT NOT NULL);
    CREATE INDEX events_by_partition ON events (partition_name)
  )"};
}

}  // namespace

Store::Store(const std::string& path) : database_(path, migrations()) {}

std::future<void> Store::add(const model::Partition& partition) {
  return writer_.ask([this, partition] {
    database_.run("INSERT INTO partitions (uid, document) VALUES (?, ?)", {partition.uid, model::encode(partition)});
  });
}

std::future<void> Store::update(const model::Partition& partition) {
  return writer_.ask([this, partition] {
    database_.run("UPDATE partitions SET document = ? WHERE uid = ?", {model::encode(partition), partition.uid});
  });
}

void Store::erase(const std::string& uid) {
  writer_.post([this, uid] { database_.run("DELETE FROM partitions WHERE uid = ?", {uid}); });
}

void Store::record(const model::Event& event) {
  writer_.post([this, event] {
    database_.run("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                  {event.time, word(event.severity), event.reason, event.partition, event.partition_uid, event.tenant,
                   event.message});
    database_.run("DELETE FROM events WHERE id <= last_insert_rowid() - ?", {kEventsKept});
  });
}

void Store::flush() {
  writer_.ask([] {}).wait();
}

std::vector<model::Partition> Store::partitions() {
  const auto query = [this] { return database_.run("SELECT document FROM partitions ORDER BY id"); };
  std::vector<model::Partition> partitions;
  for (const Database::Row& row : writer_.ask(query).get()) {
    partitions.push_back(model::decode<model::Partition>(row[0], "a partition in the database"));
  }
  return partitions;
}

std::vector<model::Event> Store::events(const std::optional<std::string>& partition, std::int64_t after_id) {
  const auto query = [&] {
    if (!partition) return database_.run("SELECT * FROM events WHERE id > ? ORDER BY id", {after_id});
    return database_.run("SELECT * FROM events WHERE partition_name = ? AND id > ? ORDER BY id",
                         {*partition, after_id});
  };
  std::vector<model::Event> events;
  for (const Database::Row& row : writer_.ask(query).get()) {
    events.push_back({parse_integer<std::uint64_t>(row[0]).value_or(0), row[1],
                      model::parse_word<model::Severity>(row[2]), row[3], row[4], row[5], row[6], row[7]});
  }
  return events;
}

}  // namespace tranche::store
