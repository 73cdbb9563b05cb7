#include "sim/cuda/memory.h"

#include <sys/mman.h>

#include <cstring>

namespace tranche::sim {

bool Charge::try_resize(size_t bytes) {
  if (gpu_ != kHost && bytes > bytes_) {
    if (!machine().take(gpu_, bytes - bytes_)) return false;
    if (in_process_ && !machine().attribute(gpu_, bytes - bytes_)) {
      machine().own(gpu_).card_bytes -= bytes - bytes_;
      return false;
    }
  } else if (gpu_ != kHost && bytes < bytes_) {
    if (on_card_) machine().own(gpu_).card_bytes -= bytes_ - bytes;
    if (in_process_) machine().own(gpu_).process_bytes -= bytes_ - bytes;
  }
  bytes_ = bytes;
  return true;
}

void Charge::move_to_share() {
  if (gpu_ != kHost) machine().own(gpu_).card_bytes -= bytes_;
  on_card_ = false;
}

Memory::Memory(int gpu, size_t bytes, Payer payer) : gpu_(gpu), size_(bytes), charge_(gpu) {
  if (payer == kItself) charge_.resize(bytes);
}

Memory::Memory(int share_fd)
    : share_(label_of(share_fd)),
      gpu_(Site::of_bank(share_->bank).gpu),
      size_(share_->bytes),
      charge_(gpu_),
      pages_(map(machine().shares().open_for_import(*share_, share_fd).get())) {
  holder_ = Machine::Holder::kImporter;
  machine().hold_share(share_->index, holder_);
}

Memory::~Memory() {
  if (pages_ != nullptr) munmap(pages_, size_);
  if (!share_) return;
  machine().drop_share(share_->index, holder_);
  machine().shares().held(share_->index);
}

ShareLabel Memory::label_of(int share_fd) {
  const auto label = machine().shares().label(share_fd);
  if (!label) throw Failure{CUDA_ERROR_INVALID_VALUE};
  // Memory does not cross the border of a GPU instance, in either direction.
  const Site source = Site::of_bank(label->bank);
  const bool between_cards = source.is_card() && device_of(source.gpu) < 0;
  require(between_cards || (device_of(source.gpu) >= 0 && machine().own_site(source.gpu).bank() == label->bank),
          CUDA_ERROR_INVALID_DEVICE);
  return *label;
}

std::byte* Memory::map(int share_fd) const {
  const bool shared = share_fd >= 0;
  const int flags = MAP_NORESERVE | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);
  void* pages = mmap(nullptr, size_, PROT_READ | PROT_WRITE, flags, share_fd, shared ? Shares::kDataOffset : 0);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  // A mapping holds a share on the card, and a forked child has no business doing that.
  madvise(pages, size_, MADV_DONTFORK);
  return static_cast<std::byte*>(pages);
}

std::span<std::byte> Memory::bytes(size_t offset, size_t count) {
  // A file is what lets the contents outlast a process that is killed.
  if (machine().shares().has_remanence() && gpu_ != kHost && charge_.bytes() != 0) share();
  if (pages_ == nullptr) pages_ = map(-1);
  for (size_t page = offset / kPageBytes; !share_ && page * kPageBytes < offset + count; ++page)
    touched_pages_.insert(page);
  return {pages_ + offset, count};
}

const ShareLabel& Memory::share() {
  if (share_) return *share_;
  const Fd file = machine().shares().create(gpu_ == kHost ? kHost : machine().own_site(gpu_).bank(), size_);
  std::byte* shared = map(file.get());
  if (pages_ != nullptr) {
    for (const size_t page : std::exchange(touched_pages_, {})) {
      const size_t offset = page * kPageBytes;
      std::memcpy(shared + offset, pages_ + offset, std::min(kPageBytes, size_ - offset));
    }
    munmap(pages_, size_);
  }
  pages_ = shared;
  charge_.move_to_share();
  machine().hold_share(share_.emplace(label_of(file.get())).index, holder_);
  return *share_;
}

}  // namespace tranche::sim
