#include "guest/link/partition.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "guest/link/environment.h"
#include "guest/link/say.h"
#include "guest/link/support.h"
#include "guest/link/uuids.h"
#include "wire/slot_lock.h"

namespace tranche::guest::partition {
namespace {

// Guards opening, and the file locks, which belong to the whole process. Nothing else is taken while it is held.
constinit std::mutex mutex;
constinit std::atomic<bool> opened{false};
Membership membership = Membership::kOutside;
int directory_fd = -1;
int ledger_fd = -1;
const wire::Grant* grant_page = nullptr;
wire::Ledger* ledger_page = nullptr;
constinit std::optional<unsigned> own_slot;
bool forked = false;

// Returns why the page is unusable, or null.
template <typename Page>
const char* map_page(int fd, int protection, std::uint64_t magic, Page*& page) {
  if (fd < 0) return std::strerror(errno);
  if (lseek(fd, 0, SEEK_END) < static_cast<off_t>(sizeof(Page))) return "the file is too short";
  void* address = mmap(nullptr, sizeof(Page), protection, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) return std::strerror(errno);
  page = static_cast<Page*>(address);
  if (page->magic != magic) return "the file is damaged";
  if (page->version != wire::kVersion) return "it comes from a newer Tranche than this guest library";
  return nullptr;
}

Membership refuse(const char* directory, const char* file, const char* cause) {
  say("CUDA is off in this process because its limits cannot be read from %s/%s: %s", directory, file, cause);
  return Membership::kBroken;
}

// A container's root can open any account's pages, but that account's daemon could not stop it, nor its MPS server
// serve it. This uses statx because fstatat is a symbol only from glibc 2.33.
bool belongs_to_another_account() {
  struct statx ledger {};
  if (statx(directory_fd, wire::kLedgerFile, 0, STATX_UID | STATX_MODE, &ledger) != 0) return errno == EACCES;
  return ledger.stx_uid != geteuid() && (ledger.stx_mode & (S_IWGRP | S_IWOTH)) == 0;
}

Membership map_pages() {
  const char* named = std::getenv(wire::kDirectoryVariable);
  const char* directory = named != nullptr ? named : wire::kContainerDirectory;
  directory_fd = ::open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory_fd < 0) {
    if (named == nullptr && errno == ENOENT) return Membership::kOutside;
    return refuse(directory, "", std::strerror(errno));
  }

  if (std::strcmp(directory, wire::kContainerDirectory) == 0 && belongs_to_another_account()) {
    say("CUDA is off in this process because its partition is another account's; run the container as that account");
    return Membership::kBroken;
  }
  // The environment was cleared, and with it the way to MPS.
  if (named == nullptr) restore_environment(directory_fd, wire::kEnvironmentFile);

  const int grant_fd = openat(directory_fd, wire::kGrantFile, O_RDONLY | O_CLOEXEC);
  const char* cause = map_page(grant_fd, PROT_READ, wire::kGrantMagic, grant_page);
  if (grant_fd >= 0) close(grant_fd);
  if (cause == nullptr && grant_page->gpu_count > wire::kMaxGpus) cause = "the file is damaged";
  if (cause != nullptr) return refuse(directory, wire::kGrantFile, cause);

  ledger_fd = openat(directory_fd, wire::kLedgerFile, O_RDWR | O_CLOEXEC);
  cause = map_page(ledger_fd, PROT_READ | PROT_WRITE, wire::kLedgerMagic, ledger_page);
  return cause == nullptr ? Membership::kInside : refuse(directory, wire::kLedgerFile, cause);
}

void after_fork_in_child() {
  forked = forked || own_slot.has_value();
  own_slot.reset();
  mutex.unlock();
}

}  // namespace

Membership open() {
  if (!opened.load(std::memory_order_acquire)) {
    const Lock lock(mutex);
    if (!opened.load()) {
      membership = map_pages();
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, after_fork_in_child);
      opened.store(true, std::memory_order_release);
    }
  }
  return membership;
}

const wire::Grant& grant() { return *grant_page; }
wire::Ledger& ledger() { return *ledger_page; }
wire::Slot& slot() { return ledger_page->slots[*own_slot]; }
bool has_slot() { return own_slot.has_value(); }
bool forked_from_guest() { return forked; }

bool is_instance(unsigned gpu) { return guest::is_instance(grant().gpus[gpu]); }

std::optional<unsigned> gpu_with_uuid(const char* uuid) {
  const std::string_view whole(uuid);
  for (unsigned gpu = 0; gpu < grant().gpu_count; ++gpu) {
    if (uuid_starts_with(grant().gpus[gpu], whole) && grant().gpus[gpu].uuid[whole.size()] == '\0') return gpu;
  }
  return std::nullopt;
}

// Depending on the driver, NVML gives a PID in the host's namespace or in the asker's.
bool has_process(unsigned pid) {
  const Lock lock(mutex);
  for (unsigned i = 0, end = wire::slots_in_use(ledger()); i < end; ++i) {
    const wire::Slot& other = ledger().slots[i];
    if (other.taken.load() == 0) continue;
    const std::optional<pid_t> local_pid = i == own_slot ? getpid() : wire::slot_owner(ledger_fd, i);
    if (local_pid && (*local_pid == static_cast<pid_t>(pid) || other.host_pid.load() == pid)) return true;
  }
  return false;
}

std::uint64_t identity() {
  struct statx file {};
  if (statx(ledger_fd, "", AT_EMPTY_PATH, STATX_INO, &file) != 0) return 0;
  return mix(mix(mix(0, file.stx_dev_major), file.stx_dev_minor), file.stx_ino);
}

void reap_dead_processes() {
  const Lock lock(mutex);
  wire::reap(ledger(), ledger_fd, own_slot);
}

bool notify_daemon(wire::NoticeKind kind) {
  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return false;
  // Going through the descriptor keeps the address short, whatever the directory's path.
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", directory_fd, wire::kSocketFile);
  const wire::Notice notice{.kind = kind};
  const bool heard =
      sendto(fd, &notice, sizeof notice, MSG_NOSIGNAL, reinterpret_cast<sockaddr*>(&address), sizeof address) >= 0 ||
      errno == EAGAIN;
  close(fd);
  return heard;
}

bool claim_slot() {
  const Lock lock(mutex);
  if (own_slot) return true;
  own_slot = wire::claim(ledger(), ledger_fd);
  if (!own_slot && errno != EAGAIN && errno != EACCES) {
    say("CUDA is off in this process because it cannot lock its partition's ledger: %s", std::strerror(errno));
    return false;
  }
  if (!own_slot) {
    say("CUDA is off in this process because partition %.63s already has %u processes that use it", grant().name.data(),
        wire::kMaxProcesses);
    return false;
  }
  notify_daemon(wire::NoticeKind::kAttached);
  return true;
}

}  // namespace tranche::guest::partition
