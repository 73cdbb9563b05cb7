#include "guest/swap/host_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#include "guest/link/support.h"

namespace tranche::guest::swap {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;
constexpr size_t kSliceBytes = 8 * kMiB;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which is in Linux 5.14 and not in glibc 2.28

}  // namespace

// Only an aligned range gets huge pages throughout.
HostPages::HostPages(size_t bytes) {
  void* wide = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED) return;
  const auto address = reinterpret_cast<std::uintptr_t>(wide);
  const size_t lead = round_up(address, kHugePageBytes) - address;
  std::byte* start = static_cast<std::byte*>(wide) + lead;
  if (lead != 0) munmap(wide, lead);
  munmap(start + bytes, kHugePageBytes - lead);
  adopt(start, bytes);
}

HostPages::HostPages(int file, off_t offset, size_t bytes) : shared_(true) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
  if (start != MAP_FAILED) adopt(start, bytes);
}

void HostPages::adopt(void* start, size_t bytes) {
  start_ = static_cast<std::byte*>(start);
  bytes_ = bytes;
  madvise(start, bytes, MADV_HUGEPAGE);
  madvise(start, bytes, MADV_DONTFORK);  // a child would keep them after a resume
  madvise(start, bytes, MADV_DONTDUMP);
}

HostPages& HostPages::operator=(HostPages&& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(bytes_, other.bytes_);
  std::swap(populated_, other.populated_);
  std::swap(given_back_, other.given_back_);
  std::swap(shared_, other.shared_);
  return *this;
}

HostPages::~HostPages() {
  if (start_ != nullptr) munmap(start_, bytes_);
}

bool HostPages::populate_slice() {
  const size_t bytes = std::min(kSliceBytes, bytes_ - populated_);
  if (bytes == 0) return false;
  populated_ = populate(start_ + populated_, bytes) ? populated_ + bytes : bytes_;
  return true;
}

// From the end, since the next move fills it from the start.
bool HostPages::give_back_slice(size_t kept_bytes) {
  const size_t bytes = std::min(kSliceBytes, bytes_ - given_back_ - kept_bytes);
  if (bytes == 0) return false;
  given_back_ += bytes;
  madvise(start_ + bytes_ - given_back_, bytes, shared_ ? MADV_REMOVE : MADV_DONTNEED);
  return true;
}

bool populate(std::byte* start, size_t bytes) { return madvise(start, bytes, kPopulateWrite) == 0; }

void stream_pages(std::byte* to, const std::byte* from, size_t bytes) {
#if defined(__x86_64__)
  auto* target = reinterpret_cast<__m128i*>(to);
  const auto* source = reinterpret_cast<const __m128i*>(from);
#pragma GCC unroll 8
  for (size_t i = 0; i < bytes / sizeof(__m128i); ++i) _mm_stream_si128(target + i, _mm_load_si128(source + i));
  _mm_sfence();
#else
  std::memcpy(to, from, bytes);
#endif
}

}  // namespace tranche::guest::swap
