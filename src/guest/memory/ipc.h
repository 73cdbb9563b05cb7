// CUDA's legacy IPC calls, for the heap's blocks. A block is charged to its owner, and to an importer once that is
// gone. Each function returns nothing for memory or a handle that is the driver's own.
#pragma once

#include <optional>

#include "guest/memory/heap.h"

namespace tranche::guest::ipc {

std::optional<CUresult> export_block(CUipcMemHandle* handle, CUdeviceptr address);
std::optional<CUresult> open(CUdeviceptr* address, const CUipcMemHandle& handle, unsigned flags);
std::optional<CUresult> close(CUdeviceptr address);

void close_all_of(CUcontext context);
bool contains(CUdeviceptr address);
std::optional<heap::Block> block_at(CUdeviceptr address);

}  // namespace tranche::guest::ipc
