// Host memory for what leaves the card, in huge pages where the kernel has them. Taking and giving back many pages
// lasts a while and holds up the program's own mmap calls, so both can be done a slice at a time.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <utility>

namespace tranche::guest::swap {

class HostPages {
 public:
  HostPages() = default;
  explicit HostPages(std::size_t bytes);
  // Part of a file in memory. It keeps its contents when this is destroyed, and loses them in give_back_slice().
  HostPages(int file, off_t offset, std::size_t bytes);
  HostPages(HostPages&& other) noexcept { *this = std::move(other); }
  HostPages& operator=(HostPages&& other) noexcept;
  ~HostPages();

  explicit operator bool() const { return start_ != nullptr; }
  std::byte* data() const { return start_; }
  std::size_t size() const { return bytes_; }

  // These return false when there was nothing left to do, and rewind() makes both begin again.
  bool populate_slice();
  bool give_back_slice(std::size_t kept_bytes = 0);  // but not the first `kept_bytes`
  void rewind() { populated_ = given_back_ = 0; }

 private:
  void adopt(void* start, std::size_t bytes);

  std::byte* start_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t populated_ = 0;
  std::size_t given_back_ = 0;
  bool shared_ = false;
};

// Gets the pages of a range with one system call in place of a fault for each. False where the kernel cannot.
bool populate(std::byte* start, std::size_t bytes);

// Copies whole pages past the processor's caches, which saves reading the target and leaves them to the neighbours.
void stream_pages(std::byte* to, const std::byte* from, std::size_t bytes);

}  // namespace tranche::guest::swap
