#pragma once

#include <vector>

#include "guest/link/support.h"

namespace tranche::guest {

// Reads one of NVML's process lists whole, however it grows meanwhile.
template <typename List, typename Info>
nvmlReturn_t list_processes(const List& list, nvmlDevice_t device, std::vector<Info>& processes) {
  unsigned count = 0;
  nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
  for (int attempt = 0; attempt < 4 && result == NVML_ERROR_INSUFFICIENT_SIZE; ++attempt) {
    count = count * 2 + 64;
    processes.resize(count);
    result = list(device, &count, processes.data());
  }
  processes.resize(result == NVML_SUCCESS ? count : 0);
  return result;
}

}  // namespace tranche::guest
