#include "guest/link/devices.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "guest/link/driver.h"
#include "guest/link/partition.h"
#include "guest/link/uuids.h"

namespace tranche::guest::devices {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";
constexpr int kMaxDevices = 64;

constinit std::array<std::optional<unsigned>, kMaxDevices> gpu_by_device;

std::array<char, 48> spell(const CUuuid& uuid) {
  std::array<char, 48> text{"GPU"};
  size_t length = 3;
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text[length++] = '-';
    length += std::snprintf(&text[length], 3, "%02x", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

}  // namespace

// The launcher always sets the variable, so this replaces a pointer in the environment and never moves the array
// under a concurrent getenv. A child started meanwhile inherits UUIDs, which select the same GPUs.
CUresult initialise_driver(DriverCall init) {
  const char* current = std::getenv(kVisibleDevices);
  char* original = current != nullptr ? strdup(current) : nullptr;
  const UuidList uuids(partition::grant(), original);
  const CUresult result = setenv(kVisibleDevices, uuids.text(), 1) == 0 ? init() : CUDA_ERROR_OUT_OF_MEMORY;

  current = std::getenv(kVisibleDevices);
  if (current != nullptr && std::strcmp(current, uuids.text()) == 0) {
    original != nullptr ? setenv(kVisibleDevices, original, 1) : unsetenv(kVisibleDevices);
  }
  std::free(original);
  return result;
}

CUresult identify() {
  int count = 0;
  TRANCHE_TRY(cuda.cuDeviceGetCount(&count));
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    CUuuid uuid{};
    TRANCHE_TRY(cuda.cuDeviceGet(&device, ordinal));
    TRANCHE_TRY(cuda.cuDeviceGetUuid_v2(&uuid, device));
    if (device >= 0 && device < kMaxDevices) gpu_by_device[device] = partition::gpu_with_uuid(spell(uuid).data());
  }
  return CUDA_SUCCESS;
}

std::optional<unsigned> gpu_of(CUdevice device) {
  return device >= 0 && device < kMaxDevices ? gpu_by_device[device] : std::nullopt;
}

}  // namespace tranche::guest::devices
