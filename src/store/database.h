// A thin, throwing layer over one SQLite connection, for one thread at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"

struct sqlite3;

namespace tranche::store {

// A statement broke a constraint. Unlike a failure of the disk, this says nothing about other statements.
class Rejected : public Error {
 public:
  using Error::Error;
};

// The connection is still good. A new one might not open, since that takes room for the index of the write-ahead log.
class DiskFull : public Error {
 public:
  using Error::Error;
};

inline constexpr const char* kStateAfresh = "keeps running partitions but begins a new audit log, so keep both files";

// What a commit survives.
enum class Survives { kKill, kPowerLoss };

class Database {
 public:
  struct Blob {
    std::string bytes;
  };
  using Value = std::variant<std::int64_t, std::string, Blob>;
  using Row = std::vector<std::string>;

  // Looks for damage in a file of a version above 0, and writes nothing.
  using Inspection = std::function<void(Database&, std::size_t version)>;

  // Creates the file if need be, and brings it from its version up to the last of `migrations`, all or nothing. A file
  // that is damaged or newer is refused, and neither it nor its write-ahead log is written to. `afresh` says what is
  // lost by going on without it.
  Database(const std::string& path, const std::vector<const char*>& migrations, const Inspection& inspect = nullptr,
           const char* afresh = kStateAfresh);

  // Runs one statement. Outside a transaction, it is one of its own.
  std::vector<Row> run(const char* sql, const std::vector<Value>& values = {});
  // The same, for more rows than should be held at once.
  void each(const char* sql, const std::vector<Value>& values, const std::function<void(const Row&)>& take);

  // Commits all that `work` does, or nothing if it throws. A commit that survives power loss takes one sync, and makes
  // the earlier ones survive it too.
  void transaction(Survives survives, const std::function<void()>& work);

  // Within a transaction: if `work` is rejected, undoes it alone and throws.
  void step(const std::function<void()>& work);

  // Makes every commit so far survive power loss.
  void sync();

  // Moves the write-ahead log into the file, if there is room and nobody else reads it.
  void checkpoint();

  // Checks the pages and indexes of one table, or of all.
  void check_integrity(const std::string& table = {});
  std::int64_t size_bytes();
  std::int64_t used_bytes();  // less its free pages

  // Throws, and refuses every later transaction.
  [[noreturn]] void fail_damaged(const std::string& cause);

 private:
  void open(const std::string& path);
  void create();
  void require_in_place();
  std::int64_t pragma(const char* name);
  void script(const std::string& sql);
  void check(int result);

  std::string path_;
  const char* afresh_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::string damage_;
};

}  // namespace tranche::store
