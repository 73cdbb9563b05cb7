#include "store/store.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/account.h"
#include "base/log.h"
#include "model/codec.h"
#include "store/audit_table.h"
#include "store/schema.h"
#include "store/token_table.h"

namespace tranche::store {
namespace {

constexpr Duration kTendingDelay = 1s;
constexpr const char* kAddPartition = "INSERT INTO partitions (document, uid) VALUES (?, ?)";
constexpr const char* kUpdatePartition = "UPDATE partitions SET document = ? WHERE uid = ?";

std::string describe(const model::PartitionSpec& spec) {
  return text("memory {}, limit {}; compute {}, limit {}; priority {}", spell(spec.memory_request),
              spell(spec.memory_limit), spell(spec.requested_compute()),
              spec.compute_limit ? spell(*spec.compute_limit) : "none", word(spec.priority));
}

std::vector<model::Event> events_in(const std::vector<Database::Row>& rows) {
  std::vector<model::Event> events;
  events.reserve(rows.size());
  for (const Database::Row& row : rows) {
    events.push_back({parse_integer<std::uint64_t>(row[0]).value_or(0), row[1],
                      model::parse_word<model::Severity>(row[2]), row[3], row[4], row[5], row[6], row[7]});
  }
  return events;
}

}  // namespace

model::Actor actor_of(const char* kind, std::int64_t uid, std::int64_t pid) {
  const std::string name = account_of(static_cast<uid_t>(uid)).name;
  return {kind, name != std::to_string(uid) ? name : "", uid, pid};
}

Store::Errand::Errand(Store& store, const model::AuditRecord& record) : store_(store), partition_(record.partition) {
  std::unique_lock lock(store_.mutex_);
  store_.errand_ended_.wait(lock, [&] { return store_.errands_.try_emplace(partition_, record).second; });
}

Store::Errand::~Errand() {
  const std::lock_guard lock(store_.mutex_);
  store_.errands_.erase(partition_);
  store_.errand_ended_.notify_all();
}

bool Store::Errand::taken() const {
  const std::lock_guard lock(store_.mutex_);
  return !store_.errands_.at(partition_);
}

Store::Store(const std::string& path)
    : daemon_(actor_of("daemon", geteuid(), getpid())),
      database_(open_database(path)),
      head_(read_audit_head(database_)) {
  remember(read_tokens(database_));
}

std::future<void> Store::add(const model::Partition& partition) { return change(partition, kAddPartition); }

std::future<void> Store::update(const model::Partition& partition) { return change(partition, kUpdatePartition); }

std::future<void> Store::write(Batch batch, std::optional<model::AuditRecord> record) {
  if (record) record->time = timestamp();
  const bool changes_tokens = !batch.tenants.empty() || !batch.erased_tenants.empty() ||
                              !batch.vanished_tenants.empty() || !batch.issued_tokens.empty() ||
                              !batch.revoked_tokens.empty();
  const auto statements = [this, all = std::move(batch)] {
    for (const model::Tenant& tenant : all.tenants) write_tenant(tenant);
    for (const std::string& name : all.erased_tenants) {
      database_.run("DELETE FROM tenants WHERE name = ?", {name});
      disinherit(name);
    }
    for (const std::string& name : all.vanished_tenants) disinherit(name);
    for (const model::Token& token : all.issued_tokens) insert_token(database_, token);
    for (const std::string& id : all.revoked_tokens) revoke_token(database_, id);
    for (const model::Partition& added : all.added) database_.run(kAddPartition, {model::encode(added), added.uid});
    for (const model::Partition& updated : all.updated)
      database_.run(kUpdatePartition, {model::encode(updated), updated.uid});
  };
  return submit_awaited({.statements = statements, .record = std::move(record), .changes_tokens = changes_tokens});
}

void Store::erase(const std::string& uid) {
  submit({.statements = [this, uid] { database_.run("DELETE FROM partitions WHERE uid = ?", {uid}); }, .kept = true});
}

void Store::record(const model::Event& event) {
  const auto insert = [this, event] {
    database_.run("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                  {event.time, word(event.severity), event.reason, event.partition, event.partition_uid, event.tenant,
                   event.message});
    database_.run("DELETE FROM events WHERE id <= last_insert_rowid() - ?", {kEventsKept});
  };
  const model::AuditRecord record{.time = event.time,
                                  .actor = daemon_,
                                  .action = event.reason,
                                  .partition = event.partition,
                                  .partition_uid = event.partition_uid,
                                  .tenant = event.tenant,
                                  .outcome = event.severity == model::Severity::kWarning ? "warning" : "done",
                                  .detail = event.message};
  submit({.statements = insert, .record = record, .kept = true, .has_event = true});
}

std::future<void> Store::audit(model::AuditRecord record) {
  record.time = timestamp();
  return submit_awaited({.record = std::move(record), .kept = true});
}

void Store::audit_refusal(model::AuditRecord record) {
  record.time = timestamp();
  std::unique_lock lock(mutex_);
  if (refusals_.idle()) writer_.post([this] { close_refusal_period(); }, kRefusalPeriod);
  if (!refusals_.admit(record)) return;
  lock.unlock();
  submit({.record = std::move(record), .kept = true});
}

void Store::publish_heads(Publish publish) {
  writer_.post([this, to = std::move(publish)] {
    publish_ = to;
    tend_soon();
  });
}

void Store::flush() {
  const auto finish = [this] {
    close_refusal_period();
    commit();
    publish_head(true);
    database_.checkpoint();
  };
  writer_.ask(finish).wait();
}

std::vector<model::Partition> Store::partitions() {
  return writer_.ask([this] { return read_partitions(database_); }).get();
}

std::vector<model::Tenant> Store::tenants() {
  return writer_.ask([this] { return read_tenants(database_); }).get();
}

std::vector<model::Event> Store::events(const std::optional<std::string>& partition, std::int64_t after_id) {
  const auto query = [&] {
    if (!partition) return database_.run("SELECT * FROM events WHERE id > ? ORDER BY id", {after_id});
    return database_.run("SELECT * FROM events WHERE partition_name = ? AND id > ? ORDER BY id",
                         {*partition, after_id});
  };
  return events_in(writer_.ask(query).get());
}

EventPage Store::event_page(std::int64_t after_id, std::int64_t limit) {
  const auto query = [&] {
    const Database::Row ends = database_.run("SELECT (SELECT min(id) FROM events), (SELECT max(id) FROM events)").at(0);
    return EventPage{
        events_in(database_.run("SELECT * FROM events WHERE id > ? ORDER BY id LIMIT ?", {after_id, limit})),
        parse_integer<std::int64_t>(ends[0]).value_or(0), parse_integer<std::int64_t>(ends[1]).value_or(0)};
  };
  return writer_.ask(query).get();
}

model::AuditPage Store::audit_page(std::optional<std::int64_t> after, std::int64_t limit) {
  return writer_.ask([&] { return read_audit(database_, after, limit); }).get();
}

std::vector<model::Token> Store::tokens() {
  const std::lock_guard lock(tokens_mutex_);
  return tokens_;
}

std::optional<model::Token> Store::token(const std::string& id) {
  const std::lock_guard lock(tokens_mutex_);
  const auto found = token_by_id_.find(id);
  return found != token_by_id_.end() ? std::optional(tokens_[found->second]) : std::nullopt;
}

std::future<void> Store::change(const model::Partition& partition, const char* sql) {
  Write write{.statements = [this, partition, sql] { database_.run(sql, {model::encode(partition), partition.uid}); }};
  std::unique_lock lock(mutex_);
  if (const auto errand = errands_.find(partition.name); errand != errands_.end()) write.record.swap(errand->second);
  lock.unlock();
  if (write.record) {
    write.record->time = timestamp();
    write.record->partition_uid = partition.uid;
    write.record->tenant = partition.tenant;
    std::string& detail = write.record->detail;
    detail = describe(partition.spec) + (detail.empty() ? "" : "; " + detail);
  }
  return submit_awaited(std::move(write));
}

std::future<void> Store::submit_awaited(Write write) {
  std::future<void> done = write.waiter.emplace().get_future();
  submit(std::move(write));
  return done;
}

void Store::submit(Write write) {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) writer_.post([this] { commit(); });
  queue_.push_back(std::move(write));
}

void Store::commit() {
  std::vector<Write> writes = std::exchange(backlog_, {});
  std::unique_lock lock(mutex_);
  std::ranges::move(std::exchange(queue_, {}), std::back_inserter(writes));
  lock.unlock();
  if (writes.empty() && lost_ == 0) return;
  tend_soon();
  try {
    write_all(writes);
  } catch (const std::exception& error) {
    if (std::exchange(failure_, error.what()) != error.what()) log_line(failure_);
    for (Write& write : writes) {
      if (auto waiter = std::exchange(write.waiter, std::nullopt)) waiter->set_exception(std::current_exception());
    }
    return keep_for_later(std::move(writes));
  }
  if (!std::exchange(failure_, {}).empty()) log_line("the database takes writes again");
  for (Write& write : writes) {
    if (write.rejection && write.kept && write.record) ++lost_;
    if (!write.waiter) continue;
    write.rejection ? write.waiter->set_exception(write.rejection) : write.waiter->set_value();
  }
}

void Store::write_tenant(const model::Tenant& tenant) {
  // The default tenant exists before it has a row.
  if (tenant.name != model::kDefaultTenant &&
      database_.run("SELECT 1 FROM tenants WHERE name = ?", {tenant.name}).empty()) {
    disinherit(tenant.name);
  }
  database_.run("INSERT INTO tenants VALUES (?, ?) ON CONFLICT DO UPDATE SET document = excluded.document",
                {tenant.name, model::encode(tenant)});
}

void Store::disinherit(const std::string& tenant) {
  revoke_tokens_of(database_, tenant);
  // The default tenant keeps its partitions through a delete, and their keepers read their events.
  if (tenant != model::kDefaultTenant) database_.run("UPDATE events SET tenant = '' WHERE tenant = ?", {tenant});
}

void Store::remember(std::vector<model::Token> tokens) {
  const std::lock_guard lock(tokens_mutex_);
  tokens_ = std::move(tokens);
  token_by_id_.clear();
  for (std::size_t i = 0; i < tokens_.size(); ++i) token_by_id_[tokens_[i].id] = i;
}

void Store::write_all(std::vector<Write>& writes) {
  std::optional<std::vector<model::Token>> tokens;
  const bool awaited = std::ranges::any_of(writes, [](const Write& write) { return write.waiter.has_value(); });
  model::Anchor head = head_;
  database_.transaction(awaited ? Survives::kPowerLoss : Survives::kKill, [&] {
    // Records that another program has added are followed. Those that it has removed are too, which leaves a gap.
    if (const model::Anchor stored = read_audit_head(database_); stored.number > head.number) head = stored;
    for (Write& write : writes) {
      try {
        model::Anchor next = head;
        database_.step([&] {
          if (write.statements) write.statements();
          if (write.record) append_audit(database_, *write.record, next);
        });
        head = next;
        write.rejection = nullptr;
      } catch (const Rejected&) {
        write.rejection = std::current_exception();
      }
    }
    if (std::ranges::any_of(writes, &Write::changes_tokens)) tokens = read_tokens(database_);
    if (lost_ == 0) return;
    const std::string detail = text("{} records were lost, because the database could not be written", lost_);
    append_audit(database_,
                 {.time = timestamp(), .actor = daemon_, .action = "audit", .outcome = "failed", .detail = detail},
                 head);
  });
  head_ = head;
  lost_ = 0;
  const bool is_news = tokens || std::ranges::any_of(writes, &Write::has_event);
  if (tokens) remember(std::move(*tokens));
  if (is_news) news_.ring();
}

void Store::keep_for_later(std::vector<Write> writes) {
  for (Write& write : writes) {
    if (!write.kept) continue;
    if (backlog_.size() < kLargestBacklog) {
      backlog_.push_back(std::move(write));
    } else if (write.record) {
      ++lost_;
    }
  }
}

void Store::close_refusal_period() {
  std::unique_lock lock(mutex_);
  std::vector<model::AuditRecord> counted = refusals_.close();
  lock.unlock();
  for (model::AuditRecord& record : counted) submit({.record = std::move(record), .kept = true});
}

// An idle store has no timer.
void Store::tend_soon() {
  if (std::exchange(tending_due_, true)) return;
  const auto tend = [this] {
    tending_due_ = false;
    try {
      publish_head(false);
    } catch (const Error& error) {
      if (std::exchange(failure_, error.what()) != error.what()) log_line(failure_);
      tend_soon();
    }
    commit();
  };
  writer_.post(tend, kTendingDelay);
}

// A head that power loss could take back would later pass for a cut log.
void Store::publish_head(bool leaving) {
  database_.sync();
  if (publish_ && std::exchange(published_, head_.number) != head_.number) publish_(head_, leaving);
}

}  // namespace tranche::store
