// How programs name the GPUs of a grant.
#pragma once

#include <array>
#include <string_view>

#include "wire/grant.h"

namespace tranche::guest {

bool is_instance(const wire::GpuGrant& gpu);  // of MIG
// An instance also goes by "GPU-", which is how programs spell the UUID that CUDA gives them.
bool uuid_starts_with(const wire::GpuGrant& gpu, std::string_view start);

// The UUIDs, between commas, of those that a value of CUDA_VISIBLE_DEVICES selects, or of all if `wanted` is null.
class UuidList {
 public:
  UuidList(const wire::Grant& grant, const char* wanted);

  const char* text() const { return text_.data(); }

 private:
  void add(const wire::GpuGrant& gpu);

  std::array<char, wire::kMaxGpus * sizeof(wire::GpuGrant::uuid) + 1> text_{};
  std::size_t length_ = 0;
};

}  // namespace tranche::guest
