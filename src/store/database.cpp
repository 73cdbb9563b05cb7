#include "store/database.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/file.h"

namespace tranche::store {
namespace {

constexpr int kPatienceMs = 5000;

off_t size_of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

int bind_value(sqlite3_stmt* statement, int position, const Database::Value& value) {
  if (const auto* string = std::get_if<std::string>(&value))
    return sqlite3_bind_text(statement, position, string->c_str(), -1, SQLITE_STATIC);
  if (const auto* blob = std::get_if<Database::Blob>(&value))
    return sqlite3_bind_blob64(statement, position, blob->bytes.data(), blob->bytes.size(), SQLITE_STATIC);
  return sqlite3_bind_int64(statement, position, std::get<std::int64_t>(value));
}

}  // namespace

Database::Database(const std::string& path, const std::vector<const char*>& migrations, const Inspection& inspect,
                   const char* afresh)
    : path_(path), afresh_(afresh), connection_(nullptr, sqlite3_close) {
  // SQLite would take either for a new database, and delete the write-ahead log.
  if (!exists(path) && size_of(path + "-wal") > 0) fail_damaged("it is missing, but its write-ahead log is there");
  if (exists(path) && size_of(path) == 0) fail_damaged("it is empty");
  if (!exists(path)) create();

  // It has engines' variables, and a restored backup has whatever mode its copy was given.
  for (const char* suffix : {"", "-wal", "-shm"}) chmod((path + suffix).c_str(), 0600);
  open(path);
  // Closing would otherwise copy the write-ahead log into a file that has just been refused.
  check(sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr));
  const auto version = static_cast<std::size_t>(pragma("user_version"));
  if (version > migrations.size()) {
    fail(Code::kInternal, "{} is of version {}, and this release knows {}; use the newer Tranche that wrote it", path,
         version, migrations.size());
  }
  script("PRAGMA cache_size = -512");  // KiB
  if (size_of(path) % pragma("page_size") != 0) fail_damaged("it ends in the middle of a page");
  if (version == 0 && !run("SELECT 1 FROM sqlite_schema").empty()) fail_damaged("it has tables, but no version");
  if (version > 0 && inspect) inspect(*this, version);

  script("PRAGMA journal_mode = WAL");
  if (version == migrations.size()) return;
  transaction(Survives::kPowerLoss, [&] {
    for (std::size_t next = version; next < migrations.size(); ++next) script(migrations[next]);
    script(text("PRAGMA user_version = {}", migrations.size()));
  });
}

std::vector<Database::Row> Database::run(const char* sql, const std::vector<Value>& values) {
  std::vector<Row> rows;
  each(sql, values, [&](const Row& row) { rows.push_back(row); });
  return rows;
}

void Database::each(const char* sql, const std::vector<Value>& values, const std::function<void(const Row&)>& take) {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int position = 0;
  for (const Value& value : values) check(bind_value(statement, ++position, value));
  Row row;
  for (int result = sqlite3_step(statement); result != SQLITE_DONE; result = sqlite3_step(statement)) {
    if (result != SQLITE_ROW) check(result);
    row.clear();
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      const auto* cell = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      row.emplace_back(cell != nullptr ? cell : "", sqlite3_column_bytes(statement, column));
    }
    take(row);
  }
}

void Database::transaction(Survives survives, const std::function<void()>& work) {
  if (!damage_.empty()) fail_damaged(damage_);
  script(text("PRAGMA synchronous = {}; BEGIN IMMEDIATE", survives == Survives::kPowerLoss ? "FULL" : "NORMAL"));
  try {
    if (survives == Survives::kPowerLoss) require_in_place();
    work();
    script("COMMIT");
  } catch (...) {
    // This fails where SQLite has rolled back already.
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::step(const std::function<void()>& work) {
  script("SAVEPOINT step");
  try {
    work();
  } catch (const Rejected&) {
    script("ROLLBACK TO step; RELEASE step");
    throw;
  }
  script("RELEASE step");
}

void Database::sync() {
  sqlite3_file* log = nullptr;
  check(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_JOURNAL_POINTER, static_cast<void*>(&log)));
  if (log != nullptr && log->pMethods != nullptr && log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) != SQLITE_OK) {
    fail_errno("sync", path_ + "-wal");
  }
}

void Database::checkpoint() {
  if (!damage_.empty()) return;
  sqlite3_busy_timeout(connection_.get(), 0);
  sqlite3_wal_checkpoint_v2(connection_.get(), "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  sqlite3_busy_timeout(connection_.get(), kPatienceMs);
}

void Database::check_integrity(const std::string& table) {
  const std::string sql = text("PRAGMA integrity_check({})", table.empty() ? "1" : table);
  const std::string verdict = run(sql.c_str()).at(0).at(0);
  if (verdict != "ok") fail_damaged(split(verdict, "\n").back());
}

std::int64_t Database::size_bytes() { return pragma("page_count") * pragma("page_size"); }
std::int64_t Database::used_bytes() { return size_bytes() - pragma("freelist_count") * pragma("page_size"); }

void Database::fail_damaged(const std::string& cause) {
  if (damage_.empty()) damage_ = cause;
  fail(Code::kInternal,
       "the database {} is damaged: {}; restore it from a backup, or move it aside with its -wal file to start afresh, "
       "which {}",
       path_, damage_, afresh_);
}

// SQLite goes on committing to a file that a cleaner has deleted.
void Database::require_in_place() {
  int moved = 0;
  check(sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved));
  if (moved == 0 && exists(path_ + "-wal")) return;
  fail(Code::kInternal,
       "the database {} or its -wal file has been deleted or moved, so no change would last; put it back, or end the "
       "daemon with SIGTERM, and the next starts from what is there",
       path_);
}

void Database::open(const std::string& path) {
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open(path.c_str(), &connection);
  connection_.reset(connection);
  check(opened);
  sqlite3_busy_timeout(connection, kPatienceMs);
}

// Under another name, so that neither a crash nor a full disk leaves an empty file, which would pass for damage.
void Database::create() {
  const std::string draft = path_ + ".new";
  remove_tree(draft);
  open(draft);
  script("PRAGMA journal_mode = MEMORY; PRAGMA user_version = 0");
  connection_.reset();
  if (std::rename(draft.c_str(), path_.c_str()) != 0) fail_errno("create", path_);
}

std::int64_t Database::pragma(const char* name) {
  return parse_integer<std::int64_t>(run(text("PRAGMA {}", name).c_str()).at(0).at(0)).value_or(-1);
}

void Database::script(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Database::check(int result) {
  if (result == SQLITE_OK) return;
  const std::string cause = sqlite3_errmsg(connection_.get());
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) fail_damaged(cause);
  if (result == SQLITE_CONSTRAINT) {
    throw Rejected(Code::kInternal, text("the database {} refused a change: {}", path_, cause));
  }
  // Every statement is Tranche's own, so it is the tables that are wrong.
  if (result == SQLITE_ERROR) fail_damaged(cause);
  const char* advice = result == SQLITE_FULL   ? "make room on its disk, and try again"
                       : result == SQLITE_BUSY ? "close the other program that has it open"
                                               : "check its disk's space, quota and permissions";
  const std::string message = text("cannot use the database {}: {}; {}", path_, cause, advice);
  if (result == SQLITE_FULL) throw DiskFull(Code::kInternal, message);
  fail(Code::kInternal, "{}", message);
}

}  // namespace tranche::store
