// Physical memory: what it counts against, and the bytes themselves.
#pragma once

#include <optional>
#include <set>
#include <span>

#include "sim/cuda/driver.h"

namespace tranche::sim {

inline constexpr size_t kPageBytes = 2 * kMiB;

// Some of a card's memory, held by this process until destruction. Host memory counts against nothing.
class Charge {
 public:
  enum Shown { kInProcess, kOnCardOnly };

  explicit Charge(int gpu, Shown shown = kInProcess) : gpu_(gpu), in_process_(shown == kInProcess) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { try_resize(0); }

  size_t bytes() const { return bytes_; }
  bool try_resize(size_t bytes);
  void resize(size_t bytes) { require(try_resize(bytes), CUDA_ERROR_OUT_OF_MEMORY); }
  // From now on the card counts these bytes as a share, and only the process's figure is kept here.
  void move_to_share();

 private:
  int gpu_;
  bool in_process_;
  bool on_card_ = true;
  size_t bytes_ = 0;
};

// Host pages are mapped at the first access, so an allocation that is never touched costs no system call.
class Memory {
 public:
  enum Payer { kItself, kItsPool };

  Memory(int gpu, size_t bytes, Payer payer = kItself);
  // Imports a share, which costs this process nothing while its creator holds it.
  explicit Memory(int share_fd);
  ~Memory();

  int gpu() const { return gpu_; }
  size_t size() const { return size_; }
  std::span<std::byte> bytes(size_t offset, size_t count);
  // Moves the contents into a share, the first time.
  const ShareLabel& share();

 private:
  static ShareLabel label_of(int share_fd);
  std::byte* map(int share_fd) const;

  std::optional<ShareLabel> share_;
  int gpu_;
  size_t size_;
  Charge charge_;
  std::byte* pages_ = nullptr;
  std::set<size_t> touched_pages_;  // all that share() has to copy
  Machine::Holder holder_ = Machine::Holder::kCreator;
};

}  // namespace tranche::sim
