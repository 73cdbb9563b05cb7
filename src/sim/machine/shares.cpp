#include "sim/machine/shares.h"

#include <new>

namespace tranche::sim {
namespace {

// An export's descriptor locks an even byte above all other locks. Its file offset is the byte below, for its
// importers.
off_t last_locked_byte(int fd) {
  for (off_t last = 0;;) {
    struct flock above = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = last + 1, .l_len = 0};
    if (fcntl(fd, F_OFD_GETLK, &above) != 0 || above.l_type == F_UNLCK) return last;
    last = above.l_start + above.l_len - 1;
  }
}

}  // namespace

Shares::Shares(ShareTable& table, std::string directory)
    : table_(table),
      directory_(std::move(directory)),
      remanence_(access((directory_ + "/remanence").c_str(), F_OK) == 0) {}

Fd Shares::open_file(unsigned index) const { return open_common_file(directory_, "share-" + std::to_string(index)); }

Fd Shares::create(int bank, std::uint64_t bytes) {
  for (const bool unused_only : {true, false}) {
    for (unsigned index = 0; index < ShareTable::kSize; ++index) {
      ShareTable::Entry& entry = table_.entries[index];
      if (unused_only && !remanence_ && entry.bytes != 0) continue;
      Fd file = open_file(index);
      if (!file) throw_errno("cannot create a file in " + directory_);
      if (!lock_byte(file.get(), F_OFD_SETLK, F_WRLCK, 0)) continue;
      const std::optional<ShareLabel> former = remanence_ ? label(file.get()) : std::nullopt;
      if (former && (former->bank != bank || former->bytes != bytes)) continue;
      const ShareLabel fresh{random_token(), bytes, index, bank};
      if ((!former && ftruncate(file.get(), 0) != 0) ||
          ftruncate(file.get(), kDataOffset + static_cast<off_t>(bytes)) != 0 ||
          pwrite(file.get(), &fresh, sizeof fresh, 0) != sizeof fresh) {
        throw_errno("cannot write to " + directory_);
      }
      raise_to(table_.reached, index + 1);
      entry.token = fresh.token;
      entry.bank = bank;
      entry.bytes = bytes;
      lock_byte(file.get(), F_OFD_SETLK, F_RDLCK, 0);
      return file;
    }
  }
  throw std::bad_alloc();
}

Fd Shares::open(const ShareLabel& wanted) const {
  if (wanted.index >= ShareTable::kSize || !held(wanted.index)) return Fd();
  Fd file = open_file(wanted.index);
  if (!lock_byte(file.get(), F_OFD_SETLK, F_RDLCK, 0)) return Fd();
  const auto found = label(file.get());
  return found && found->token == wanted.token ? std::move(file) : Fd();
}

Fd Shares::open_for_export(const ShareLabel& wanted) const {
  Fd file = open(wanted);
  if (!file) return file;
  const off_t importers = (last_locked_byte(file.get()) + 1) | 1;
  lseek(file.get(), importers, SEEK_SET);
  lock_byte(file.get(), F_OFD_SETLK, F_RDLCK, importers + 1);
  return file;
}

Fd Shares::open_for_import(const ShareLabel& wanted, int fd) const {
  Fd file = open(wanted);
  if (file) lock_byte(file.get(), F_OFD_SETLK, F_RDLCK, lseek(fd, 0, SEEK_CUR));
  return file;
}

bool Shares::newest_export_is_open(unsigned index) const {
  const off_t last = last_locked_byte(open_file(index).get());
  return last != 0 && last % 2 == 0;
}

std::optional<ShareLabel> Shares::label(int fd) const {
  ShareLabel found{};
  if (pread(fd, &found, sizeof found, 0) != sizeof found || found.index >= ShareTable::kSize || found.token == 0 ||
      table_.entries[found.index].token != found.token) {
    return std::nullopt;
  }
  return found;
}

bool Shares::held(unsigned index) const {
  const Fd file = open_file(index);
  if (lock_on_byte(file.get(), 0).l_type == F_RDLCK) return true;
  if (lock_byte(file.get(), F_OFD_SETLK, F_WRLCK, 0) && (remanence_ || ftruncate(file.get(), 0) == 0)) {
    table_.entries[index].bytes = 0;
  }
  return false;
}

std::uint64_t Shares::bytes_in(const Site& site, bool exact) const {
  std::uint64_t sum = 0;
  for (unsigned index = 0, end = table_.reached; index < end; ++index) {
    const ShareTable::Entry& entry = table_.entries[index];
    if (entry.bytes != 0 && (!exact || held(index)) && site.contains(Site::of_bank(entry.bank))) sum += entry.bytes;
  }
  return sum;
}

}  // namespace tranche::sim
