// The part of a partition's pages that is about its share of a card's memory: what it holds, what it may take, and the
// asks of wire/loan.h.
#pragma once

#include <optional>

#include "host/shared_page.h"
#include "wire/loan.h"

namespace tranche::host {

// No card has as much, and sums of it do not overflow.
inline constexpr std::uint64_t kAbsurdBytes = std::uint64_t{1} << 50U;

// What the ledger says of one GPU, within sane bounds.
struct Charges {
  std::uint64_t used_bytes = 0;
  std::uint64_t moved_bytes = 0;     // to the host
  std::uint64_t managed_bytes = 0;   // of what it uses
  std::uint64_t granted_bytes = 0;   // to asks, and about to be used
  std::uint64_t starting_bytes = 0;  // of both, for the first contexts of processes while those are being made
};

struct OpenAsk {
  unsigned slot = 0;
  wire::Ask ask{};
  std::uint64_t bytes = 0;
  bool fixed = false;  // by its own word, or since it is for the process's first context
};

// For the reconciler's thread. Nothing here makes a system call, but for reply().
class MemoryLink {
 public:
  MemoryLink(const SharedPage& grant, const SharedPage& ledger, std::size_t gpu_count)
      : grant_(grant), ledger_(ledger), gpu_count_(gpu_count) {}

  Charges charges(unsigned gpu) const;
  std::uint64_t take_peak(unsigned gpu);  // of its charges since the last call; it may be anything

  // Nothing stands for the limit. After it has been lowered, charges() has all that was taken under the old one.
  std::optional<std::uint64_t> allowance(unsigned gpu) const;
  void allow(unsigned gpu, std::optional<std::uint64_t> bytes);
  void set_request(unsigned gpu, std::uint64_t bytes);
  void set_zeroing(bool on_release, bool on_taking);

  std::optional<OpenAsk> smallest_ask() const;
  void reply(const OpenAsk& open, bool granted);

 private:
  const SharedPage& grant_;
  const SharedPage& ledger_;
  std::size_t gpu_count_;
};

}  // namespace tranche::host
