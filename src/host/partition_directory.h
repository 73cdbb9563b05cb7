// The daemon's side of one partition's pages and socket.
#pragma once

#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "host/compute_link.h"
#include "host/memory_link.h"
#include "host/shared_page.h"
#include "host/swap_link.h"
#include "model/partition.h"
#include "wire/ledger.h"

namespace tranche::host {

// A live process with a slot. Only its PID is to be trusted.
struct Attendee {
  pid_t pid = 0;
  unsigned contexts = 0;
};

// What the ledger says, within sane bounds.
struct Attendance {
  bool damaged = false;         // it is cut short, or has what no guest library writes
  bool mps_was_missed = false;  // some process, perhaps dead by now, found itself without MPS
  std::vector<Attendee> attendees;
  std::vector<std::uint64_t> used_bytes;   // on each of the partition's GPUs
  std::vector<std::uint64_t> moved_bytes;  // from each to the host
  std::uint64_t pinned_bytes = 0;          // of its copy on the host, which may outlast a resume
  std::uint64_t refusals = 0;
  std::uint64_t unfenced_launches = 0;
  std::uint64_t zeroed_bytes = 0;
  Clock::time_point latest_call;  // once they report it
  bool calls_wait = false;        // for the end of a suspension
  bool asks = false;              // for memory
  bool dated = false;             // some process knows neither suspension nor allowances

  std::uint64_t all_moved_bytes() const { return std::reduce(moved_bytes.begin(), moved_bytes.end()); }
};

class PartitionDirectory {
 public:
  // Another account as `owner` gets only the files that it must write.
  static void create(const std::string& path, const model::Partition& partition, uid_t owner = geteuid());

  // The partition as it was admitted, for a daemon whose database has lost it. Nothing if that cannot be read.
  static std::optional<model::Partition> admitted(const std::string& path);

  // Whether a keeper holds a seat in it, or a process a slot.
  static bool occupied(const std::string& path);

  // Whether a process waits for memory or for a wake, which only a daemon can give.
  static bool needs_daemon(const std::string& path);

  // Puts empty files in the place of missing ones, so that it can be opened and its processes stopped.
  static void patch(const std::string& path);

  // Opens one that this daemon or an earlier one created.
  PartitionDirectory(const std::string& path, std::size_t gpu_count);

  const std::string& path() const { return path_; }
  uid_t owner() const { return owner_; }
  int socket() const { return socket_.get(); }

  // A process from before this cannot have been started in it. It is 0 for one of an earlier daemon's.
  std::uint64_t created_ticks() const { return created_ticks_; }
  void mark_as_new() { created_ticks_ = minus(ticks_now(), 1); }

  // Replaces the record that admitted() reads.
  void record(const model::Partition& partition) const;

  // Credits back what dead processes held, and tells the living their PIDs. One thread at a time.
  Attendance take_attendance();

  // Whether any slot is marked as taken. It costs no system call.
  bool has_guests() const;

  MemoryLink& memory() { return memory_; }

  // Takes effect at the next allocation. What the partition holds beyond a lower limit is tolerated until it is freed.
  void set_memory_limit(unsigned gpu, std::uint64_t bytes);

  // Lowers what is tolerated as the partition frees memory, and returns it. It is 0 once it is within its limit.
  std::uint64_t follow_shrink(unsigned gpu, std::uint64_t used_bytes);

  // The rest is for any thread.
  std::vector<pid_t> attached() const;
  ComputeLink& compute() { return compute_; }
  SwapLink& swap() { return swap_; }

  // Empties the socket, and says whether a process has news for the reconciler.
  bool take_notices();

  // Holds back the partition's new work while it lives, but for no longer than `longest`.
  class Hold {
   public:
    Hold(PartitionDirectory& directory, Duration longest);
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold();

   private:
    PartitionDirectory& directory_;
  };

 private:
  void open_gate();
  void attend(wire::Slot& slot, unsigned index, pid_t owner, Attendance& attendance);

  std::string path_;
  std::size_t gpu_count_;
  SharedPage grant_;
  SharedPage ledger_;
  ComputeLink compute_{grant_, ledger_, gpu_count_};
  MemoryLink memory_{grant_, ledger_, gpu_count_};
  SwapLink swap_{grant_, ledger_};
  Fd socket_;
  uid_t owner_;
  std::uint64_t created_ticks_ = 0;
  Clock::time_point limit_set_at_;
  std::map<unsigned, pid_t> listeners_;  // by slot: who was last seen to take orders there
  std::mutex holds_mutex_;
  unsigned holds_ = 0;
};

}  // namespace tranche::host
