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
void keep_resident(CUdeviceptr address, size_t bytes);

// Takes over the charge for blocks whose owner has only just gone, or whose keeper has closed them since.
void inherit_orphans();

// For a move; share.h has the rules. Imports whose keeper has gone become this process's to move, and it lets go of
// the others that come from its own partition.
void list_inherited(std::vector<Piece>& pieces);
void let_go();
CUresult take_back();  // CUDA_ERROR_NOT_READY until their keepers have brought them back

// Whether it has let go of any, and whether one of those has lost its keeper.
bool waits_for_keepers();
bool has_orphans();

}  // namespace tranche::guest::ipc
