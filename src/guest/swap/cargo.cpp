#include "guest/swap/cargo.h"

#include <array>
#include <map>
#include <optional>
#include <utility>

#include "guest/link/contexts.h"
#include "guest/memory/account.h"
#include "guest/memory/driver_blocks.h"
#include "guest/memory/handles.h"
#include "guest/memory/heap.h"
#include "guest/memory/ipc.h"
#include "guest/memory/ipc_channel.h"
#include "guest/memory/mapped_pools.h"
#include "guest/memory/meter.h"
#include "guest/memory/pools.h"
#include "guest/memory/zeroing.h"
#include "guest/swap/dock.h"
#include "guest/swap/parcel.h"
#include "guest/swap/pins.h"

namespace tranche::guest::swap::cargo {
namespace {

using account::Kind;
using Parcels = std::vector<Parcel>;

static_assert(Pins::kSliceBytes % ferry::kSlotBytes == 0);
// Direct transfers fill the link with two, and a third doubles what a neighbour's own copy waits.
constexpr unsigned kDirectInFlight = 2;
// Pinning takes page tables on each card, this much for a GiB.
constexpr std::uint64_t kPageTableBytes = 2 * kMiB;

struct Cargo {
  bool out = false;
  Parcels parcels;  // while it is out
};
constinit Lazy<Cargo> cargo;

// Keeps the meter from believing what it reads during a move, and books the move.
class Books {
 public:
  Books() {
    for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) changes_[gpu].emplace(gpu);
  }

  void set_out(Parcel& parcel, bool out) {
    const Piece& piece = parcel.piece();
    // What comes back is this process's own, whoever made it at first.
    const Kind on_card =
        piece.charged_as != nullptr ? std::exchange(*piece.charged_as, Kind::kAllocated) : Kind::kAllocated;
    changes_[piece.gpu]->transfer(out ? on_card : Kind::kMoved, out ? Kind::kMoved : on_card, piece.bytes);
    parcel.set_out(out);
  }

 private:
  std::array<std::optional<account::Change>, wire::kMaxGpus> changes_;
};

std::vector<Piece> gather() {
  std::vector<Piece> pieces;
  heap::list_movable(pieces);
  handles::list_movable(pieces);
  mapped_pools::list_movable(pieces);
  return pieces;
}

// Copying takes a context, and one made for the purpose would cost more than it is likely to free.
Parcels pack_own() {
  Parcels parcels;
  for (Piece& piece : gather()) {
    if (parcels.emplace_back(std::move(piece)).context() == nullptr) parcels.pop_back();
  }
  return parcels;
}

// A keeper can die at any time, so this is asked again and again. Returns whether it added any.
bool add_inherited(Parcels& parcels) {
  std::vector<Piece> pieces;
  ipc::list_inherited(pieces);
  std::erase_if(pieces, [&](const Piece& piece) {
    return std::ranges::any_of(parcels, [&](const Parcel& known) { return known.piece().handle == piece.handle; });
  });
  for (Piece& piece : pieces) parcels.emplace_back(std::move(piece));
  return !pieces.empty();
}

Parcels pack_all() {
  Parcels parcels = pack_own();
  add_inherited(parcels);
  return parcels;
}

template <typename Predicate>
std::uint64_t bytes_of(const Parcels& parcels, Predicate counts) {
  std::uint64_t bytes = 0;
  for (const Parcel& parcel : parcels) bytes += counts(parcel) ? parcel.piece().bytes : 0;
  return bytes;
}

bool is_any(const Parcel&) { return true; }
bool is_private(const Parcel& parcel) { return parcel.piece().share == nullptr; }

// An importer's last call before its drain may have pinned a share.
CUresult seize_shares(Patience goes_on, bool those_out) {
  return poll(goes_on, [&] {
    std::erase_if(cargo->parcels, [](const Parcel& parcel) {
      return !is_private(parcel) && !parcel.is_out() && parcel.piece().share->must_stay();
    });
    const bool seized = std::ranges::all_of(cargo->parcels, [&](const Parcel& parcel) {
      return is_private(parcel) || parcel.is_out() != those_out || parcel.piece().share->try_seize();
    });
    return seized ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

// The private parcels are the same until the cargo is in again, so they are placed all at once.
CUresult place_on_host() {
  for (Parcel& parcel : cargo->parcels) {
    if (parcel.host().empty() && !is_private(parcel)) TRANCHE_TRY(parcel.place_in_share());
  }
  std::byte* room = nullptr;
  for (Parcel& parcel : cargo->parcels) {
    if (!parcel.host().empty()) continue;
    if (room == nullptr) room = dock::room_for(bytes_of(cargo->parcels, is_private));
    if (room == nullptr) return CUDA_ERROR_OPERATING_SYSTEM;
    parcel.place_at(room);
    room += parcel.piece().bytes;
  }
  return CUDA_SUCCESS;
}

ferry::Tuning tuning_for(const Parcels& parcels, CUcontext context) {
  return ferry::tuning_for(bytes_of(parcels, [&](const Parcel& parcel) { return parcel.context() == context; }));
}

// Takes those that are not there yet, one context after the other.
CUresult carry(ferry::Direction direction, Patience goes_on, FunctionRef<CUresult(Parcel&)> on_arrival) {
  const bool inwards = direction == ferry::Direction::kToCard;
  std::map<CUcontext, std::vector<Parcel*>> by_context;
  for (Parcel& parcel : cargo->parcels) {
    if (parcel.is_out() == inwards) by_context[parcel.context()].push_back(&parcel);
  }
  for (const auto& entry : by_context) {
    const std::vector<Parcel*>& parcels = entry.second;
    ferry::Tuning tuning = tuning_for(cargo->parcels, entry.first);
    const Ring* ring = nullptr;
    TRANCHE_TRY(dock::ring_for(entry.first, tuning, ring));
    const std::span<std::byte> pinned = dock::pinned();
    if (2 * pinned.size() > bytes_of(cargo->parcels, is_any)) tuning.in_flight = kDirectInFlight;
    std::vector<ferry::Load> loads(parcels.size());
    std::ranges::transform(parcels, loads.begin(), &Parcel::host);
    const auto before = [&](size_t load, CUdeviceptr& address) {
      return inwards ? parcels[load]->rebuild(address) : parcels[load]->open(address);
    };
    const auto after = [&](size_t load) { return on_arrival(*parcels[load]); };
    TRANCHE_TRY(ferry::carry(*ring, tuning, direction, loads, {before, after, goes_on}, pinned));
  }
  return CUDA_SUCCESS;
}

CUresult refill(Patience may_copy) {
  TRANCHE_TRY(carry(ferry::Direction::kToCard, may_copy, [](Parcel& parcel) { return parcel.close(); }));
  for (const Parcel& parcel : cargo->parcels) {
    if (parcel.is_out() && !is_private(parcel)) TRANCHE_TRY(parcel.piece().share->post(*parcel.piece().handle));
  }
  return CUDA_SUCCESS;
}

// All or nothing, so that two processes that wait for room do not each sit on half of it.
CUresult restore(Patience goes_on, Patience may_copy) {
  if (std::ranges::any_of(cargo->parcels, &Parcel::is_out)) {
    TRANCHE_TRY(seize_shares(goes_on, true));
    TRANCHE_TRY(place_on_host());
    Books books;
    const CUresult result = refill(may_copy);
    for (Parcel& parcel : cargo->parcels) {
      if (parcel.is_out()) result == CUDA_SUCCESS ? books.set_out(parcel, false) : parcel.dismantle();
    }
    TRANCHE_TRY(result);
  }
  for (const Parcel& parcel : cargo->parcels) {
    if (!is_private(parcel)) parcel.piece().share->try_hold();
  }
  return CUDA_SUCCESS;
}

}  // namespace

bool is_out() { return cargo->out; }

std::uint64_t movable_bytes() { return is_out() ? bytes_of(cargo->parcels, is_any) : bytes_of(pack_all(), is_any); }

void plan_room() { dock::plan_room(bytes_of(pack_own(), is_private)); }

void plan_rings() {
  const Parcels parcels = pack_all();
  for (const contexts::Context& root : contexts::roots()) {
    if (std::ranges::find(parcels, root.handle, &Parcel::context) != parcels.end()) {
      dock::plan_ring(root.handle, tuning_for(parcels, root.handle));
    }
  }
}

// A process lets go of what others keep before it waits for them to do the same, so no two wait for each other.
CUresult move_out(Patience goes_on) {
  if (!is_out()) {
    ipc_channel::pause();
    cargo->parcels = pack_own();
    cargo->out = true;
    dock::room_for(bytes_of(cargo->parcels, is_private));  // even for nothing, so that no earlier copy stays
  }
  dock::aim_pins_at(partition::grant().pinnable_bytes != 0 ? bytes_of(cargo->parcels, is_private) : 0);
  dock::finish_with_shares();
  add_inherited(cargo->parcels);
  ipc::let_go();
  TRANCHE_TRY(seize_shares(goes_on, false));
  TRANCHE_TRY(place_on_host());

  Books books;
  const CUresult result = carry(ferry::Direction::kToHost, goes_on, [&](Parcel& parcel) {
    parcel.dismantle();
    books.set_out(parcel, true);
    return CUDA_SUCCESS;
  });
  for (Parcel& parcel : cargo->parcels) {
    if (!parcel.is_out()) parcel.close();
  }
  return result;
}

// Likewise it brings back what it keeps before it waits for the rest.
CUresult move_in(Patience goes_on, Patience may_copy) {
  if (is_out()) {
    TRANCHE_TRY(restore(goes_on, may_copy));
    const auto take_back = [&] {
      if (add_inherited(cargo->parcels)) TRANCHE_TRY(restore(goes_on, may_copy));
      return ipc::take_back();
    };
    TRANCHE_TRY(poll(goes_on, take_back));
    for (Parcel& parcel : cargo->parcels) dock::give_back(parcel.take_share_pages());
    cargo->parcels.clear();
    cargo->out = false;
    ipc_channel::resume();
  }
  dock::clear();
  return CUDA_SUCCESS;
}

bool pin_copy() {
  if (!is_out()) return false;
  const std::vector<contexts::Context> roots = contexts::roots();
  const auto has_room = [](const contexts::Context& root) { return account::room(root.gpu) >= kPageTableBytes; };
  if (roots.empty() || !std::ranges::all_of(roots, has_room) || !dock::pin_slice(roots.front().handle)) return false;
  for (const contexts::Context& root : roots) meter::measure(root.gpu);
  return true;
}

void destroy() {
  ipc_channel::pause();
  cargo->parcels.clear();
  const zeroing::Batch batch;
  for (unsigned gpu = 0; gpu < partition::grant().gpu_count; ++gpu) pools::trim(gpu);  // what is spare is in no piece
  for (Piece& piece : gather()) {
    if (*piece.handle != 0 && (piece.share == nullptr || piece.share->leave())) Parcel(std::move(piece)).dismantle();
  }
  for (const contexts::Context& root : contexts::roots()) {
    ipc::close_all_of(root.handle);
    driver_blocks::before_end_of(root.handle);
  }
}

}  // namespace tranche::guest::swap::cargo
