#include "guest/link/uuids.h"

#include <cstring>
#include <optional>

namespace tranche::guest {
namespace {

// One element of the variable: a number, or the start of exactly one UUID.
std::optional<unsigned> select(const wire::Grant& grant, std::string_view item) {
  while (item.starts_with(' ')) item.remove_prefix(1);
  while (item.ends_with(' ')) item.remove_suffix(1);
  if (!item.empty() && item.size() < 4 && item.find_first_not_of("0123456789") == std::string_view::npos) {
    unsigned index = 0;
    for (const char digit : item) index = index * 10 + (digit - '0');
    return index < grant.gpu_count ? std::optional(index) : std::nullopt;
  }
  std::optional<unsigned> match;
  for (unsigned gpu = 0; (item.starts_with("GPU-") || item.starts_with("MIG-")) && gpu < grant.gpu_count; ++gpu) {
    if (!uuid_starts_with(grant.gpus[gpu], item)) continue;
    if (match) return std::nullopt;
    match = gpu;
  }
  return match;
}

}  // namespace

bool is_instance(const wire::GpuGrant& gpu) { return std::memcmp(gpu.uuid.data(), "MIG-", 4) == 0; }

bool uuid_starts_with(const wire::GpuGrant& gpu, std::string_view start) {
  const size_t skipped = is_instance(gpu) && start.starts_with("GPU-") ? 4 : 0;
  return start.size() < gpu.uuid.size() &&
         std::memcmp(gpu.uuid.data() + skipped, start.data() + skipped, start.size() - skipped) == 0;
}

// As in the driver, the list ends at the first element that names no GPU.
UuidList::UuidList(const wire::Grant& grant, const char* wanted) {
  if (wanted == nullptr) {
    for (unsigned gpu = 0; gpu < grant.gpu_count; ++gpu) add(grant.gpus[gpu]);
    return;
  }
  for (unsigned added = 0; added < wire::kMaxGpus; ++added) {
    const size_t length = std::strcspn(wanted, ",");
    const std::optional<unsigned> gpu = select(grant, {wanted, length});
    if (gpu) add(grant.gpus[*gpu]);
    if (!gpu || wanted[length] == '\0') break;
    wanted += length + 1;
  }
}

void UuidList::add(const wire::GpuGrant& gpu) {
  if (length_ != 0) text_[length_++] = ',';
  const size_t length = strnlen(gpu.uuid.data(), gpu.uuid.size() - 1);
  std::memcpy(&text_[length_], gpu.uuid.data(), length);
  length_ += length;
}

}  // namespace tranche::guest
