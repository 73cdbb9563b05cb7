// What sets the partition of a Kubernetes pod apart. Its processes may be of any account, since an image chooses its
// own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/units.h"

namespace tranche::model {

class Field;

inline constexpr std::size_t kLongestMemoBytes = 64 << 10;

struct PodSpec {
  std::string name;       // its namespace is the partition's tenant
  std::string container;  // empty if several share it
  std::string memo;       // whatever its maker needs to know later; the daemon only keeps it

  // These two bind each process, within the partition's own limits, and cannot change.
  std::optional<std::uint64_t> process_memory_bytes;
  std::optional<unsigned> process_thread_percent;  // which MPS enforces

  bool operator==(const PodSpec&) const = default;
};

PodSpec read_pod(const Field& field);
std::string encode_pod(const PodSpec& pod);

}  // namespace tranche::model
