#include "store/database.h"

#include <sqlite3.h>

#include "base/error.h"

namespace tranche::store {

Database::Database(const std::string& path, const std::vector<const char*>& migrations)
    : path_(path), connection_(nullptr, sqlite3_close) {
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open(path.c_str(), &connection);
  connection_.reset(connection);
  check(opened);
  sqlite3_busy_timeout(connection, 5000);

  const std::size_t version = parse_integer<std::size_t>(run("PRAGMA user_version").at(0).at(0)).value_or(SIZE_MAX);
  if (version > migrations.size()) {
    fail(Code::kInternal, "{} is of version {}, and this release knows {}; use the newer Tranche that wrote it", path,
         version, migrations.size());
  }
  // NORMAL keeps every commit when the process dies. Only a crash of the machine can lose the last ones, and that ends
  // the partitions which they describe as well.
  script("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
  for (std::size_t next = version; next < migrations.size(); ++next) {
    script(text("BEGIN; {}; PRAGMA user_version = {}; COMMIT", migrations[next], next + 1));
  }
}

std::vector<Database::Row> Database::run(const char* sql, const std::vector<Value>& values) {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int position = 0;
  for (const Value& value : values) {
    const auto* string = std::get_if<std::string>(&value);
    check(string != nullptr ? sqlite3_bind_text(statement, ++position, string->c_str(), -1, SQLITE_STATIC)
                            : sqlite3_bind_int64(statement, ++position, std::get<std::int64_t>(value)));
  }
  std::vector<Row> rows;
  for (int step = sqlite3_step(statement); step != SQLITE_DONE; step = sqlite3_step(statement)) {
    if (step != SQLITE_ROW) check(step);
    Row& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      const auto* cell = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      row.emplace_back(cell != nullptr ? cell : "");
    }
  }
  return rows;
}

void Database::script(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Database::check(int result) const {
  if (result == SQLITE_OK) return;
  const bool damaged = result == SQLITE_CORRUPT || result == SQLITE_NOTADB;
  fail(Code::kInternal, "cannot use the database {}: {}; {}", path_, sqlite3_errmsg(connection_.get()),
       damaged ? "move it aside to start afresh, which keeps running partitions and loses the events"
               : "check its disk's space and permissions");
}

}  // namespace tranche::store
