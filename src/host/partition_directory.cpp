#include "host/partition_directory.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/socket.h"
#include "host/keepers.h"
#include "model/codec.h"
#include "wire/grant.h"
#include "wire/notice.h"
#include "wire/slot_lock.h"

namespace tranche::host {
namespace {

using wire::Grant;
using wire::Ledger;

static_assert(model::kMostGpus == wire::kMaxGpus);

constexpr mode_t kGrantMode = 0444;
constexpr mode_t kModeForPods = 0666;  // they reach it by a mount, and others not past the state directory
constexpr const char* kAdmittedFile = "admitted.json";

std::string in(const std::string& directory, const char* file) { return directory + "/" + file; }

// Blocks are claimed now, because a full disk would otherwise show as SIGBUS in a guest.
Fd create_page(const std::string& path, mode_t mode, std::size_t size) {
  Fd file = open_file(path, O_RDWR | O_CREAT | O_EXCL, mode);
  fchmod(file.get(), mode);
  errno = posix_fallocate(file.get(), 0, static_cast<off_t>(size));
  if (errno != 0) fail_errno("create", path);
  return file;
}

// Without root, even its owner cannot open a read-only file for writing.
Fd reopen_grant(const std::string& path) {
  chmod(path.c_str(), kGrantMode | S_IWUSR);
  Fd file = open_file(path, O_RDWR | O_NOFOLLOW);
  fchmod(file.get(), kGrantMode);
  return file;
}

struct stat status_of_ledger(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_errno("inspect", "a partition's ledger");
  return status;
}

bool is_blank(const wire::Slot& slot) {
  const auto is_zero = [](const std::atomic<std::uint64_t>& bytes) { return bytes == 0; };
  return slot.ask.load().number == 0 && slot.held_calls == 0 && std::ranges::all_of(slot.charged_bytes, is_zero) &&
         std::ranges::all_of(slot.unattributed_bytes, is_zero);
}

// No card comes near these figures.
bool is_absurd(const wire::Slot& slot) {
  constexpr std::uint32_t kAbsurdContexts = 1U << 16U;
  const auto is_huge = [](const std::atomic<std::uint64_t>& bytes) { return bytes >= kAbsurdBytes; };
  return slot.contexts >= kAbsurdContexts || std::ranges::any_of(slot.charged_bytes, is_huge) ||
         std::ranges::any_of(slot.unattributed_bytes, is_huge) || std::ranges::any_of(slot.moved_bytes, is_huge);
}

// A process that calls exec takes its slot anew, and meanwhile the slot is cleared and not marked as taken.
bool has_stopped_listening(const wire::Slot& slot) {
  const auto is_deaf = [&] {
    const wire::Swapper swapper = slot.swapper;
    return slot.elastic == 0 || (swapper != wire::Swapper::kListening && swapper != wire::Swapper::kStarting);
  };
  return is_deaf() && slot.taken != 0 && is_deaf();
}

}  // namespace

void PartitionDirectory::create(const std::string& path, const model::Partition& partition, uid_t owner) {
  make_directory(path);
  Keepers::create(path);

  const SharedPage ledger(create_page(in(path, wire::kLedgerFile), 0600, sizeof(Ledger)), sizeof(Ledger));
  ledger.with<Ledger>([](Ledger& page) {
    page.magic = wire::kLedgerMagic;
    page.version = wire::kVersion;
  });

  const SharedPage grant(create_page(in(path, wire::kGrantFile), kGrantMode, sizeof(Grant)), sizeof(Grant));
  grant.with<Grant>([&](Grant& page) {
    page.magic = wire::kGrantMagic;
    page.version = wire::kVersion;
    page.tier = partition.status.under_mps() ? wire::Tier::kMps : wire::Tier::kTimeslice;
    partition.name.copy(page.name.data(), page.name.size() - 1);
    for (const model::Placement& placement : partition.status.gpus) {
      wire::GpuGrant& gpu = page.gpus.at(page.gpu_count++);
      placement.device_uuid().copy(gpu.uuid.data(), gpu.uuid.size() - 1);
      gpu.memory_limit_bytes = placement.memory_limit_bytes;
      if (partition.spec.pod) gpu.process_limit_bytes = partition.spec.pod->process_memory_bytes.value_or(0);
      gpu.context_bytes = placement.traits.layout.context_bytes();
      gpu.sm_group_size = placement.traits.layout.group_size;
    }
  });
  if (owner != geteuid()) {
    set_owner(in(path, wire::kLedgerFile), owner);
    Keepers::hand_over(path, owner);
    set_mode(path, 0711);
  }
  if (partition.spec.pod) {
    set_mode(in(path, wire::kLedgerFile), kModeForPods);
    set_mode(path, 0711);
  }
  replace_file(in(path, kAdmittedFile), model::encode(partition));
}

std::optional<model::Partition> PartitionDirectory::admitted(const std::string& path) {
  try {
    auto partition = model::decode<model::Partition>(read_file(in(path, kAdmittedFile)).value_or(""), kAdmittedFile);
    if (partition.uid != base_name(path)) return std::nullopt;
    return partition;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool PartitionDirectory::occupied(const std::string& path) {
  return Keepers::any_seated(path) || has_locks(in(path, wire::kLedgerFile));
}

bool PartitionDirectory::needs_daemon(const std::string& path) {
  const SharedPage page(open_file(in(path, wire::kLedgerFile), O_RDWR | O_NOFOLLOW), sizeof(Ledger));
  return page.with<Ledger>([](const Ledger& ledger) {
    return std::any_of(ledger.slots.begin(), ledger.slots.begin() + wire::slots_in_use(ledger),
                       [](const wire::Slot& slot) { return slot.held_calls != 0 || slot.ask.load().number != 0; });
  });
}

void PartitionDirectory::patch(const std::string& path) {
  Keepers::create(path);
  for (const char* file : {wire::kGrantFile, wire::kLedgerFile}) open_file(in(path, file), O_RDONLY | O_CREAT);
}

PartitionDirectory::PartitionDirectory(const std::string& path, std::size_t gpu_count)
    : path_(path),
      gpu_count_(std::min<std::size_t>(gpu_count, wire::kMaxGpus)),
      grant_(reopen_grant(in(path, wire::kGrantFile)), sizeof(Grant)),
      ledger_(open_file(in(path, wire::kLedgerFile), O_RDWR | O_NOFOLLOW), sizeof(Ledger)),
      socket_(bind_socket(in(path, wire::kSocketFile), SOCK_DGRAM | SOCK_NONBLOCK)),
      owner_(status_of_ledger(ledger_.descriptor()).st_uid) {
  if (owner_ != geteuid()) set_owner(in(path, wire::kSocketFile), owner_);
  if ((status_of_ledger(ledger_.descriptor()).st_mode & kModeForPods) == kModeForPods)
    set_mode(in(path, wire::kSocketFile), kModeForPods);
  open_gate();  // a daemon may have died during a hold
}

void PartitionDirectory::record(const model::Partition& partition) const {
  replace_file(in(path_, kAdmittedFile), model::encode(partition));
}

bool PartitionDirectory::take_notices() {
  constexpr unsigned kMostAtOnce = 64;
  bool news = false;
  wire::Notice notice;
  for (unsigned i = 0; i < kMostAtOnce && recv(socket_.get(), &notice, sizeof notice, 0) >= 0; ++i) {
    news = news || notice.kind != wire::NoticeKind::kActivity;
  }
  return news;
}

void PartitionDirectory::attend(wire::Slot& slot, unsigned index, pid_t owner, Attendance& attendance) {
  put(slot.host_pid, owner);
  attendance.attendees.push_back({owner, std::min(slot.contexts.load(), 4 * wire::kMaxGpus)});
  const std::chrono::nanoseconds called(std::min<std::uint64_t>(slot.called_at_ns, INT64_MAX));
  attendance.latest_call = std::max(attendance.latest_call, std::min(Clock::time_point(called), Clock::now()));
  attendance.calls_wait = attendance.calls_wait || slot.held_calls != 0;
  attendance.asks = attendance.asks || slot.ask.load().number != 0;

  // An older guest keeps its whole limit and takes no turns, so no process may pass for one later on.
  const bool listened = owner > 0 && listeners_[index] == owner;
  const bool forged = listened && has_stopped_listening(slot);
  const wire::Swapper swapper = slot.swapper;
  if (!forged) listeners_[index] = swapper == wire::Swapper::kListening ? owner : 0;
  // An older guest leaves the figure of the slot's last owner.
  if (swapper == wire::Swapper::kListening)
    attendance.pinned_bytes = wire::saturating_add(attendance.pinned_bytes, slot.pinned_bytes);
  attendance.dated = attendance.dated || (!listened && swapper == wire::Swapper::kNone);
  attendance.damaged = attendance.damaged || forged || is_absurd(slot);
}

Attendance PartitionDirectory::take_attendance() {
  Attendance attendance;
  ledger_.with<Ledger>([&](Ledger& ledger) {
    attendance.damaged = ledger.magic != wire::kLedgerMagic;
    for (unsigned i = 0, end = wire::slots_in_use(ledger); i < end; ++i) {
      wire::Slot& slot = ledger.slots[i];
      if (slot.taken == 0) {
        // Reaping passes over such a slot, so stray figures in it would count for ever.
        if (is_blank(slot) || !wire::set_slot_lock(ledger_.descriptor(), i, F_WRLCK)) continue;
        wire::clear(slot);
        wire::set_slot_lock(ledger_.descriptor(), i, F_UNLCK);
        continue;
      }
      attendance.mps_was_missed = attendance.mps_was_missed || slot.mps == wire::MpsLink::kDetached;
      if (const auto owner = wire::slot_owner(ledger_.descriptor(), i)) attend(slot, i, *owner, attendance);
    }
    wire::reap(ledger, ledger_.descriptor());
    attendance.refusals = ledger.refusals;
    attendance.unfenced_launches = ledger.unfenced_launches;
    attendance.zeroed_bytes = ledger.zeroed_bytes;
  });
  for (unsigned gpu = 0; gpu < gpu_count_; ++gpu) {
    const Charges charges = memory_.charges(gpu);
    attendance.used_bytes.push_back(charges.used_bytes);
    attendance.moved_bytes.push_back(charges.moved_bytes);
  }
  // Garbage in the ledger must not use up what the neighbours may pin.
  if (attendance.pinned_bytes != 0)
    attendance.pinned_bytes = std::min(attendance.pinned_bytes, swap_.most_pinned_bytes());
  attendance.damaged = attendance.damaged || !ledger_.intact() || !grant_.intact();
  return attendance;
}

bool PartitionDirectory::has_guests() const {
  return ledger_.with<Ledger>([](const Ledger& ledger) {
    return std::any_of(ledger.slots.begin(), ledger.slots.begin() + wire::slots_in_use(ledger),
                       [](const wire::Slot& slot) { return slot.taken != 0; });
  });
}

void PartitionDirectory::set_memory_limit(unsigned gpu, std::uint64_t bytes) {
  grant_.with<Grant>([&](Grant& grant) {
    wire::GpuGrant& granted = grant.gpus.at(gpu);
    if (granted.memory_limit_bytes == bytes) return;
    const std::uint64_t before = std::max<std::uint64_t>(granted.memory_limit_bytes, granted.memory_tolerated_bytes);
    if (before > bytes) granted.memory_tolerated_bytes = before;
    granted.memory_limit_bytes = bytes;
    if (before <= bytes) granted.memory_tolerated_bytes = 0;
    limit_set_at_ = Clock::now();
  });
}

std::uint64_t PartitionDirectory::follow_shrink(unsigned gpu, std::uint64_t used_bytes) {
  // An allocation that read the old limit may still be on its way into the ledger.
  constexpr Duration kStragglers = 200ms;
  constexpr std::uint64_t kRoomForCodeBytes = 64 * kMiB;
  return grant_.with<Grant>([&](Grant& grant) -> std::uint64_t {
    std::atomic<std::uint64_t>& tolerated = grant.gpus.at(gpu).memory_tolerated_bytes;
    const std::uint64_t needed =
        used_bytes > grant.gpus.at(gpu).memory_limit_bytes ? used_bytes + kRoomForCodeBytes : 0;
    if (needed < tolerated && Clock::now() - limit_set_at_ > kStragglers) tolerated = needed;
    return tolerated;
  });
}

std::vector<pid_t> PartitionDirectory::attached() const {
  // The locks alone are asked, since this is also how the processes of a damaged ledger are found.
  std::vector<pid_t> pids;
  struct flock any = wire::slot_range(0, F_WRLCK);
  any.l_len = wire::kMaxProcesses;
  if (fcntl(ledger_.descriptor(), F_GETLK, &any) == 0 && any.l_type == F_UNLCK) return pids;
  for (unsigned i = 0; i < wire::kMaxProcesses; ++i) {
    if (const auto owner = wire::slot_owner(ledger_.descriptor(), i); owner > 0) pids.push_back(*owner);
  }
  return pids;
}

void PartitionDirectory::open_gate() {
  grant_.with<Grant>([](Grant& grant) { clear_gate_bits(grant.gate, wire::kGateHeld); });
}

PartitionDirectory::Hold::Hold(PartitionDirectory& directory, Duration longest) : directory_(directory) {
  const std::lock_guard lock(directory_.holds_mutex_);
  ++directory_.holds_;
  const std::chrono::nanoseconds until = (Clock::now() + longest).time_since_epoch();
  directory_.grant_.with<Grant>([&](Grant& grant) {
    grant.hold_until_ns = until.count();
    grant.gate |= wire::kGateHeld;
  });
}

PartitionDirectory::Hold::~Hold() {
  const std::lock_guard lock(directory_.holds_mutex_);
  if (--directory_.holds_ == 0) directory_.open_gate();
}

}  // namespace tranche::host
