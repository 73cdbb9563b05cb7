// A thin, throwing layer over one SQLite connection, for one thread at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

struct sqlite3;

namespace tranche::store {

class Database {
 public:
  using Value = std::variant<std::int64_t, std::string>;
  using Row = std::vector<std::string>;

  // Creates the file if need be, and brings it from its version up to the last of `migrations`.
  Database(const std::string& path, const std::vector<const char*>& migrations);

  // Runs one statement, as a transaction of its own.
  std::vector<Row> run(const char* sql, const std::vector<Value>& values = {});

 private:
  void script(const std::string& sql);
  void check(int result) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace tranche::store
