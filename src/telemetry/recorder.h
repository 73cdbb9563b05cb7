// The archive's thread. History is worth less than any tenant's work, so an archive that cannot be used stops nothing
// else, and is tried again with each write. Every method is for any thread.
#pragma once

#include <atomic>
#include <deque>
#include <set>

#include "base/worker.h"
#include "telemetry/archive.h"

namespace tranche::telemetry {

class Recorder {
 public:
  // `warn` is told of each new reason why history cannot be written.
  Recorder(std::string path, std::uint64_t most_bytes, std::function<void(const std::string&)> warn);

  // It does not block. They are written once their step is over, or before a question.
  void add(Duration time, std::vector<Entry> entries);

  // `question` gets the archive, with all that was added before, and the time in Unix seconds. The questions of one
  // `asker` wait for each other, so a flood of them holds writes and other askers up by only one.
  template <typename Question>
  auto ask(const std::string& asker, Question question) {
    const Turn turn(*this, asker);
    return worker_
        .ask([&] {
          write();
          return guarded([&] {
            disown();  // or fail, rather than show a tenant its predecessor's
            return question(archive(), since_epoch() / 1s);
          });
        })
        .get();
  }

  // Whether the last write failed, so that answers lack the latest readings.
  bool is_behind() const { return behind_; }

  // The history of any other tenant gets a name that no caller acts as.
  void keep_tenants(const std::set<std::string>& tenants);

  // For a daemon that is leaving. The file is then whole without its write-ahead log, as whoever copies it expects.
  void flush();

 private:
  class Turn {
   public:
    Turn(Recorder& recorder, const std::string& asker);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Recorder& recorder_;
    const std::string& asker_;
  };

  // The tenants that there were at one time.
  struct Census {
    std::set<std::string> tenants;
    std::string time;

    std::string name_for(const std::string& tenant) const;
  };

  template <typename Step>
  auto guarded(Step step) {
    try {
      return step();
    } catch (const store::DiskFull&) {
      throw;
    } catch (const Error& error) {
      if (error.code() == Code::kInternal) archive_.reset();  // so that a file that was mended or moved aside is seen
      throw;
    }
  }
  Archive& archive();
  void write();
  void disown();

  const std::string path_;
  const std::uint64_t most_bytes_;
  std::function<void(const std::string&)> warn_;
  std::optional<Archive> archive_;
  std::map<std::int64_t, std::vector<Entry>> unwritten_;  // by the start of their step
  std::deque<Census> censuses_;                           // that the file has yet to follow
  std::int64_t thinned_at_ = 0;
  std::string warned_;
  std::atomic<bool> behind_ = false;

  std::mutex askers_mutex_;
  std::condition_variable answered_;
  std::set<std::string> askers_;  // that have a question with the worker
  Worker worker_{"history"};
};

}  // namespace tranche::telemetry
