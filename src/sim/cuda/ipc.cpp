// Legacy IPC, which only cuMemAlloc's memory offers.
#include <cstring>

#include "sim/cuda/address_space.h"
#include "sim/cuda/context.h"
#include "sim/cuda/entry.h"

namespace tranche::sim {
namespace {

// The contents of a CUipcMemHandle.
struct Ticket {
  ShareLabel share;
  std::uint64_t exporter;
  std::uint64_t allocation;
  size_t offset;
  size_t size;
};
static_assert(sizeof(Ticket) <= sizeof(CUipcMemHandle));

struct Opened {
  explicit Opened(const Ticket& with) : ticket(with), range(with.size) {}

  Ticket ticket;
  AddressRange range;
  unsigned references = 1;
};

Opened& opened(const Region& region) { return *static_cast<Opened*>(region.owner.get()); }

void open_handle(CUdeviceptr* address, const CUipcMemHandle& handle, unsigned flags) {
  Context& context = current_context().root();
  require(address != nullptr && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  Ticket ticket{};
  std::memcpy(&ticket, &handle, sizeof ticket);
  require(ticket.exporter != driver().token, CUDA_ERROR_INVALID_CONTEXT);
  for (const auto& [base, region] : regions()) {
    if (region.kind != Region::kOpened || region.context != &context) continue;
    Opened& earlier = opened(region);
    if (earlier.ticket.exporter != ticket.exporter || earlier.ticket.allocation != ticket.allocation) continue;
    ++earlier.references;
    *address = base;
    return;
  }
  const auto memory = std::make_shared<Memory>(machine().shares().open(ticket.share).get());
  require(ticket.size > 0 && ticket.size <= memory->size() && ticket.offset <= memory->size() - ticket.size);
  const auto owner = std::make_shared<Opened>(ticket);
  *address = add_region({Region::kOpened, owner->range.base, ticket.size, &context, memory, ticket.offset, owner});
}

}  // namespace

SIM_CALL(cuIpcGetMemHandle, 4010, CUipcMemHandle* handle, CUdeviceptr address) {
  const Region& region = live_region_at(address);
  require(region.kind == Region::kPlain);
  at(handle) = {};
  const Ticket ticket{region.memory->share(), driver().token, region.id, region.offset, region.size};
  std::memcpy(handle, &ticket, sizeof ticket);
}

SIM_CALL(cuIpcOpenMemHandle, 4010, CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  open_handle(address, handle, flags);
}
SIM_CALL(cuIpcOpenMemHandle_v2, 11000, CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  open_handle(address, handle, flags);
}

SIM_CALL(cuIpcCloseMemHandle, 4010, CUdeviceptr address) {
  current_context().synchronize();
  const Region& region = live_region_at(address);
  require(region.kind == Region::kOpened && region.base == address);
  if (--opened(region).references == 0) remove_region(address);
}

}  // namespace tranche::sim
