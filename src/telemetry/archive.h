// history.db: each subject's tallies at four resolutions. It is for one thread at a time, and reads no clock.
//
// A tally is merged into all four as it is written, so thinning is only the deletion of the finer ones.
#pragma once

#include <functional>

#include "store/database.h"
#include "telemetry/tally.h"

namespace tranche::telemetry {

struct Tier {
  std::int64_t step_seconds;
  Duration kept;
};
inline constexpr std::array<Tier, 4> kTiers{{{10, 1h}, {60, 24h}, {300, 7 * 24h}, {3600, model::kLongestHistory}}};

// Some steps of one tier. Times are Unix seconds.
struct Span {
  std::int64_t step_seconds = 0;
  std::int64_t from = 0;
  std::size_t points = 0;

  std::int64_t to() const { return from + static_cast<std::int64_t>(points) * step_seconds; }
};

class Archive {
 public:
  using Id = std::int64_t;
  using Take = std::function<void(Id subject, std::size_t point, const Tally&)>;

  explicit Archive(const std::string& path);

  // All or nothing. The keys are times.
  void write(const std::map<std::int64_t, std::vector<Entry>>& entries);

  // Deletes what is too old, and then what does not fit: detail first, and whole hours last. The time
  // that passes in a gap counts only some hours later, so a clock that is wrong for less deletes nothing.
  void thin(std::int64_t now, std::uint64_t most_bytes);

  void checkpoint() { database_.checkpoint(); }

  // So that a later tenant of that name inherits nothing.
  void rename_tenant(const std::string& tenant, const std::string& name);
  std::vector<std::string> tenants();

  // In the finest tier that still has all of that time, and steps at least as long as `least_step`.
  Span span(std::int64_t from, std::int64_t to, std::int64_t now, Duration least_step = {});

  // Those that have anything in the span or later, from the one that follows `after`, until `take` returns false.
  void each_subject(model::SubjectKind kind, const Span& span, const std::optional<std::string>& name, Id after,
                    const std::function<bool(Id, model::Subject)>& take);
  std::optional<Id> partition(const std::string& tenant, const std::string& name);
  void read(const Span& span, const std::vector<Id>& subjects, const Take& take);

  std::int64_t used_bytes() { return database_.used_bytes(); }

 private:
  Id enter(const model::Subject& subject, std::int64_t time);
  Tally unpack(const std::string& bytes);
  std::int64_t proven_time(std::int64_t now);
  void cut(std::int64_t step_seconds, std::int64_t before);
  bool give_up_some(std::int64_t now);
  std::int64_t number(const char* sql, const std::vector<store::Database::Value>& values);

  store::Database database_;
};

}  // namespace tranche::telemetry
