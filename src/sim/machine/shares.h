// Device memory that more than one process can reach.
//
// Each share is a sparse file that stays on the card while any open file holds a read lock on it. The kernel keeps
// such a lock for as long as a descriptor or a mapping refers to that open file, in whichever process, which is exactly
// the lifetime of exported memory. The files are emptied and reused but never unlinked, so that no name is raced for.
//
// With remanence they are not emptied, and each goes as it was left to the next share of its size in its bank.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "sim/machine/posix.h"
#include "sim/machine/site.h"

namespace tranche::sim {

struct ShareTable {
  static constexpr unsigned kSize = 16384;
  struct Entry {
    std::atomic<std::uint64_t> bytes;  // 0 if unused
    std::atomic<std::uint64_t> token;
    std::atomic<int> bank;
  };
  std::atomic<unsigned> reached;
  Entry entries[kSize];
};

// The start of a share's file.
struct ShareLabel {
  std::uint64_t token;  // tells this share from others that have had its index
  std::uint64_t bytes;
  unsigned index;
  int bank;  // negative for host memory
};

class Shares {
 public:
  static constexpr off_t kDataOffset = 65536;

  Shares(ShareTable& table, std::string directory);

  bool has_remanence() const { return remanence_; }

  Fd create(int bank, std::uint64_t bytes);
  // Another hold on a share, or no descriptor if the share is gone.
  Fd open(const ShareLabel& wanted) const;
  // The same for a descriptor that a program gets, and for an import through `fd`.
  Fd open_for_export(const ShareLabel& wanted) const;
  Fd open_for_import(const ShareLabel& wanted, int fd) const;
  // Of the exports that still have a descriptor or an importer, whether the newest has its descriptor, in whichever
  // process or queue.
  bool newest_export_is_open(unsigned index) const;
  // Nothing if the descriptor is not that of a share.
  std::optional<ShareLabel> label(int fd) const;
  // Frees the share if nobody holds it, and says whether somebody does.
  bool held(unsigned index) const;
  // Without `exact`, an upper bound that costs no system call.
  std::uint64_t bytes_in(const Site& site, bool exact) const;

 private:
  Fd open_file(unsigned index) const;

  ShareTable& table_;
  std::string directory_;
  bool remanence_;
};

inline void raise_to(std::atomic<unsigned>& mark, unsigned value) {
  unsigned seen = mark.load();
  while (seen < value && !mark.compare_exchange_weak(seen, value)) {
  }
}

}  // namespace tranche::sim
