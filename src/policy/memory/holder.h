// A partition, as those who share out memory see it.
//
// A card keeps two books. *Promises* are what partitions may take at any moment, and add up to no more than the card.
// *Holdings* are what they have now. A borrower holds more than its promise, out of what others have left unused.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/units.h"
#include "model/names.h"

namespace tranche::policy::memory {

// Its part of one card.
struct Holding {
  unsigned card = 0;
  std::uint64_t request_bytes = 0;
  std::uint64_t limit_bytes = 0;
  std::uint64_t held_bytes = 0;   // on the card
  std::uint64_t moved_bytes = 0;  // to the host
  std::uint64_t fixed_bytes = 0;  // of what it holds, the part that a suspend would leave

  std::uint64_t whole_bytes() const { return held_bytes + moved_bytes; }
  std::uint64_t promised_bytes() const { return std::max(request_bytes, fixed_bytes); }  // while it is not away
  std::uint64_t borrowed_bytes() const { return minus(whole_bytes(), promised_bytes()); }
};

enum class Presence { kAwake, kLeaving, kAway, kReturning };

// A process's wait for more memory.
struct Ask {
  unsigned gpu = 0;  // as the partition numbers them
  std::uint64_t bytes = 0;
  bool fixed = false;
};

// A suspended partition's wait to come back.
struct Wish {
  enum class Kind {
    kRequests,  // at the gateway, which nobody else can serve
    kOwn,       // a CUDA call, or `resume`
    kStart,     // its engine is due to
    kSpare,     // another replica serves the requests meanwhile
  };
  Kind kind = Kind::kOwn;
  Clock::time_point since;

  // Whether anybody is kept waiting by it.
  bool is_urgent() const { return kind == Kind::kRequests || kind == Kind::kOwn; }
};

struct Holder {
  std::string name;
  model::Priority priority = model::Priority::kStandard;
  std::vector<Holding> gpus;
  Presence presence = Presence::kAwake;
  bool immovable = false;   // nothing of its own can ever move
  bool suspendable = true;  // just now
  bool sleeps = false;      // it has agreed to give its request up when it is idle
  bool serves = false;      // what keeps it busy is the gateway, which can hold its requests
  std::optional<Clock::time_point> idle_since;
  Clock::time_point awake_since;
  std::optional<Ask> ask;
  std::optional<Wish> wish;
  bool stays_away = false;             // for now, whatever it wishes
  bool backed = false;                 // see back_loans()
  std::uint64_t spare_copy_bytes = 0;  // of the host's memory, kept from its last suspend

  bool borrows() const;
  bool borrows_on(unsigned card) const;
  bool asks_for_its_own() const;
  // An ask for a loan is answered at once, whereas one for its own may wait, and a drain for it.
  bool can_leave() const { return presence == Presence::kAwake && suspendable && !asks_for_its_own(); }
  std::uint64_t moved_bytes() const;
  std::uint64_t host_need_bytes() const;  // what a suspend would take of the host's memory
};

// What the first partition in the queue needs.
struct Vacancy {
  std::string name;
  std::map<unsigned, std::uint64_t> most_promised_bytes;  // to the others, by card
};

// A loan can be called in only if the host has room for the borrower. Gives each that room in turn, and makes all that
// the rest hold fixed. Returns the room that is left.
std::uint64_t back_loans(std::vector<Holder>& holders, std::uint64_t host_room_bytes);

}  // namespace tranche::policy::memory
