#include "store/audit_table.h"

namespace tranche::store {
namespace {

// What is no number was tampered with, and so must not read as one that a record is likely to have had.
std::int64_t number_in(const std::string& cell) { return parse_integer<std::int64_t>(cell).value_or(INT64_MIN); }

}  // namespace

model::Anchor read_audit_head(Database& database) {
  const auto rows = database.run("SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1");
  return rows.empty() ? model::Anchor{} : model::Anchor{number_in(rows[0][0]), rows[0][1]};
}

void append_audit(Database& database, model::AuditRecord record, model::Anchor& head) {
  model::chain(record, head);
  const model::Actor& actor = record.actor;
  database.run(
      "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {record.number, record.time, actor.kind, actor.account, actor.uid, actor.pid, record.action, record.partition,
       record.partition_uid, record.tenant, record.outcome, record.detail, record.count, record.hash});
}

model::AuditPage read_audit(Database& database, std::optional<std::int64_t> after, std::int64_t limit) {
  // The first page has no lower bound, so that a record cannot hide below number 1.
  const auto rows = after
                        ? database.run("SELECT * FROM audit WHERE number > ? ORDER BY number LIMIT ?", {*after, limit})
                        : database.run("SELECT * FROM audit ORDER BY number LIMIT ?", {limit});
  model::AuditPage page{.last = read_audit_head(database).number};
  for (const Database::Row& row : rows) {
    page.records.push_back({.number = number_in(row.at(0)),
                            .time = row.at(1),
                            .actor = {row.at(2), row.at(3), number_in(row.at(4)), number_in(row.at(5))},
                            .action = row.at(6),
                            .partition = row.at(7),
                            .partition_uid = row.at(8),
                            .tenant = row.at(9),
                            .outcome = row.at(10),
                            .detail = row.at(11),
                            .count = number_in(row.at(12)),
                            .hash = row.at(13)});
  }
  return page;
}

}  // namespace tranche::store
