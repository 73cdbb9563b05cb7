#include "policy/memory/rulings.h"

#include <set>
#include <tuple>

#include "base/text.h"
#include "model/partition.h"
#include "policy/memory/victims.h"

namespace tranche::policy::memory {
namespace {

class Judge {
 public:
  Judge(Snapshot snapshot, Clock::time_point now)
      : snapshot_(std::move(snapshot)), holders_(snapshot_.holders), now_(now), room_(snapshot_.cards) {
    rulings_.holders.resize(holders_.size());
    for (const Holder& holder : holders_) {
      take(room_, holder.presence == Presence::kAway ? absent_room(holder) : present_room(holder));
    }
    room_soon_ = room_;
    for (const Holder& holder : holders_) {
      if (holder.presence == Presence::kLeaving) add(room_soon_, swing_of(holder));
    }
  }

  Rulings rule() && {
    for (const std::size_t index : in_order([](const Holder& holder) { return holder.asks_for_its_own(); }))
      repay(index);
    for (Ruling& ruling : rulings_.holders) ruling.recalled = ruling.leaves_for.has_value();
    for (const std::size_t index : in_order([](const Holder& holder) { return holder.wish.has_value(); })) wake(index);
    if (snapshot_.vacancy) vacate(*snapshot_.vacancy);
    for (const std::size_t index : in_order([](const Holder& holder) { return holder.ask.has_value(); })) {
      if (rulings_.holders[index].answer == Answer::kNone) lend(index);
    }
    std::vector<Allowances> allowances = share_out(holders_, room_);
    for (std::size_t index = 0; index < holders_.size(); ++index)
      rulings_.holders[index].allowances = std::move(allowances[index]);
    return std::move(rulings_);
  }

 private:
  std::vector<std::size_t> in_order(bool (*wanted)(const Holder&)) const {
    std::vector<std::size_t> indices;
    for (std::size_t index = 0; index < holders_.size(); ++index) {
      if (wanted(holders_[index])) indices.push_back(index);
    }
    std::ranges::stable_sort(indices, {}, [&](std::size_t index) {
      const Wish wish = holders_[index].wish.value_or(Wish{});
      return std::tuple(!wish.is_urgent(), holders_[index].priority, wish.since);
    });
    return indices;
  }

  bool has_room(const Room& need) const { return fits(room_, need) && fits(room_soon_, need); }

  void book(const Room& need) {
    take(room_, need);
    take(room_soon_, need);
  }

  void send_away(std::size_t index, const std::string& for_name) {
    Holder& victim = holders_[index];
    if (!victim.backed) snapshot_.host_room_bytes -= victim.host_need_bytes();
    victim.presence = Presence::kLeaving;
    add(room_soon_, swing_of(victim));
    rulings_.holders[index].leaves_for = for_name;
  }

  Answer make_room(const Claimant& claimant, const std::string& name) {
    Answer answer = Answer::kGranted;
    if (!has_room(claimant.need)) {
      const auto victims = choose_victims(holders_, claimant, room_soon_, snapshot_.host_room_bytes);
      if (!victims) return Answer::kStranded;
      for (const std::size_t index : *victims) send_away(index, name);
      rulings_.awaits_room = true;
      answer = Answer::kSoon;
    }
    book(claimant.need);
    return answer;
  }

  void repay(std::size_t index) {
    Holder& owner = holders_[index];
    const Ask ask = owner.ask.value();
    Holding& holding = owner.gpus[ask.gpu];
    const Room need{{holding.card, {.held = signed_bytes(ask.bytes)}}};
    Answer& answer = rulings_.holders[index].answer = make_room({owner.priority, need}, owner.name);
    if (answer == Answer::kStranded) {
      recall_all_if_too_few(holding.card, need, owner.name);
      // A borrower that cannot be suspended just now soon can, or is about to end.
      answer = has_borrower(holding.card) ? Answer::kSoon : Answer::kOverdrawn;
      rulings_.awaits_room = rulings_.awaits_room || answer == Answer::kSoon;
      book(need);
    }
    if (answer != Answer::kSoon) holding.held_bytes += ask.bytes;
  }

  // Programs outside Tranche have taken some of it. The driver may still have more than the books show.
  void recall_all_if_too_few(unsigned card, const Room& need, const std::string& name) {
    Room repaid = room_soon_;
    for (const Holder& holder : holders_) {
      const bool stays = holder.presence == Presence::kAwake || holder.presence == Presence::kReturning;
      if (stays && holder.borrows_on(card)) add(repaid, swing_of(holder));
    }
    if (fits(repaid, need)) return;
    for (std::size_t index = 0; index < holders_.size(); ++index) {
      if (holders_[index].can_leave() && holders_[index].borrows_on(card)) send_away(index, name);
    }
  }

  bool has_borrower(unsigned card) const {
    return std::ranges::any_of(
        holders_, [&](const Holder& holder) { return holder.presence != Presence::kAway && holder.borrows_on(card); });
  }

  void wake(std::size_t index) {
    Holder& holder = holders_[index];
    Ruling& ruling = rulings_.holders[index];
    const Wish wish = holder.wish.value();
    if (holder.stays_away) {
      ruling = {Answer::kStranded,
                "its loan keeps being called in soon after it returns, so it stays away for some seconds"};
      return;
    }
    Claimant claimant{holder.priority, swing_of(holder), !holder.borrows()};
    // A model that gave way to a spare in a lull would wait for a turn at its next request.
    if (wish.kind == Wish::Kind::kSpare) claimant.idle_before = now_ - snapshot_.turn;
    for (const auto& [card, bytes] : claimant.need) {
      if (!kept_for_.contains(card)) continue;
      ruling = {Answer::kStranded,
                text("\"{}\" is ahead of it for GPU {}", kept_for_[card], card % model::kCardsInDomain)};
      return;
    }
    // Until then the requests of those that are awake go first, which is what groups them.
    const bool has_waited = wish.kind == Wish::Kind::kRequests && now_ - wish.since >= snapshot_.turn;
    if (has_waited) claimant.turns_end = now_ - snapshot_.turn;
    ruling.answer = make_room(claimant, holder.name);
    if (ruling.answer == Answer::kGranted) holder.presence = Presence::kReturning;
    if (ruling.answer != Answer::kStranded) return;

    ruling.reason = shortage(claimant);
    // Small models that take turns would otherwise never all be due at once for a large one.
    claimant.turns_end = Clock::time_point::max();
    const bool next = has_waited && choose_victims(holders_, claimant, room_soon_, snapshot_.host_room_bytes);
    for (const auto& [card, bytes] : claimant.need) {
      if (next) kept_for_[card] = holder.name;
      if (wish.is_urgent()) wished_for_.insert(card);
    }
  }

  std::string shortage(const Claimant& claimant) const {
    if (choose_victims(holders_, claimant, room_soon_, UINT64_MAX)) {
      return "the host has no room for the partition that would make way; raise suspendBudget in the configuration";
    }
    std::vector<std::string> parts;
    for (const auto& [card, bytes] : claimant.need) {
      const Bytes lacking = lack(room_soon_, card, bytes);
      if (const std::int64_t most = std::max(lacking.promised, lacking.held); most > 0) {
        parts.push_back(text("GPU {} is {} short", card % model::kCardsInDomain, approximate(most)));
      }
    }
    return text("{}, and what has that memory cannot be suspended for it now", join(parts, " and "));
  }

  void vacate(const Vacancy& vacancy) {
    Claimant newcomer;
    for (const auto& [card, most] : vacancy.most_promised_bytes) {
      if (wished_for_.contains(card)) return;
      newcomer.need[card].promised = snapshot_.cards.at(card).promised - signed_bytes(most);
    }
    make_room(newcomer, vacancy.name);
  }

  // Only what is promised to nobody can be lent for good.
  void lend(std::size_t index) {
    Holder& borrower = holders_[index];
    const Ask ask = borrower.ask.value();
    Holder after = borrower;
    Holding& holding = after.gpus[ask.gpu];
    holding.held_bytes += ask.bytes;
    if (ask.fixed) holding.fixed_bytes += ask.bytes;
    const std::uint64_t host_bytes = after.host_need_bytes() - (borrower.backed ? borrower.host_need_bytes() : 0);
    after.backed = !after.immovable && host_bytes <= snapshot_.host_room_bytes;
    if (!after.backed) {
      for (Holding& part : after.gpus) part.fixed_bytes = part.whole_bytes();
    }
    Room need = present_room(after);
    take(need, present_room(borrower));
    const bool granted = holding.whole_bytes() <= holding.limit_bytes && has_room(need);
    rulings_.holders[index].answer = granted ? Answer::kGranted : Answer::kRefused;
    if (!granted) return;
    book(need);
    if (after.backed) snapshot_.host_room_bytes -= host_bytes;
    borrower = std::move(after);
  }

  Snapshot snapshot_;
  std::vector<Holder>& holders_;  // as they will be, by the rulings so far
  Clock::time_point now_;
  Room room_;
  Room room_soon_;  // once those that are leaving have left
  std::map<unsigned, std::string> kept_for_;
  std::set<unsigned> wished_for_;  // in vain, so that the queue need not try
  Rulings rulings_;
};

}  // namespace

Rulings rule(Snapshot snapshot, Clock::time_point now) { return Judge(std::move(snapshot), now).rule(); }

}  // namespace tranche::policy::memory
