#include "control/lender.h"

#include <algorithm>

#include "base/text.h"
#include "host/host_memory.h"

namespace tranche::control {
namespace {

using model::Severity;
using policy::memory::Answer;
using policy::memory::Holder;
using policy::memory::Holding;
using policy::memory::Presence;
using policy::memory::Ruling;
using policy::memory::Rulings;
using policy::memory::signed_bytes;

// Memory that is freed or taken during a survey looks like an outsider's, so only what lasts is believed.
constexpr std::size_t kSurveysToBelieve = 4;
// After a suspend has failed, before one for another's sake. An owner's allocation waits for a minute.
constexpr Duration kFirstRest = 2s;
constexpr Duration kLongestRest = 32s;

// A guest can write any figure, and must not push its neighbours out with more than it could hold.
using host::most_held_on;

std::uint64_t within_reason(const LivePartition& live, std::uint64_t bytes) {
  std::uint64_t most = 0;
  for (const model::Placement& placement : live.partition.status.gpus) most += most_held_on(placement);
  return std::min(bytes, most);
}

std::uint64_t on_host(const Size& size) {
  const auto* share = std::get_if<Share>(&size);
  return share != nullptr ? share->of(host::total_host_bytes()) : std::get<std::uint64_t>(size);
}

std::uint64_t moved_bytes_of(const LivePartition& live) {
  std::uint64_t moved = 0;
  for (unsigned gpu = 0; gpu < live.auditors.size(); ++gpu) moved += live.charges(gpu).moved_bytes;
  return moved;
}

// It has a budget of its own, or copies that awake partitions keep could stand in the way of every suspend.
std::uint64_t pinned_bytes_of(const LivePartition& live) { return within_reason(live, live.attendance.pinned_bytes); }

}  // namespace

Lender::Lender(Roster& roster, const std::vector<model::Gpu>& gpus, const model::Config& config, Record record)
    : roster_(roster),
      gpus_(gpus),
      reserves_(reserves_on(config, gpus)),
      host_budget_(config.suspend_budget),
      pinned_budget_(config.suspend_pinned),
      turn_(config.suspend_turn),
      record_(std::move(record)),
      outside_bytes_(gpus.size()) {}

bool Lender::in_use() const {
  return restricts_ || std::ranges::any_of(roster_.all(), [](const LivePartition& live) {
           return live.is_elastic() || live.attendance.asks || !live.suspension.awake();
         });
}

void Lender::observe(const std::vector<policy::Card>& cards) {
  for (const policy::Card& card : cards) {
    std::deque<std::uint64_t>& history = outside_bytes_[card.gpu.index];
    history.push_back(card.outside_bytes());
    if (history.size() > kSurveysToBelieve) history.pop_front();
  }
}

Lender::Earmark Lender::earmark(std::vector<model::Partition> resized) {
  Earmark earmark = std::make_shared<const std::vector<model::Partition>>(std::move(resized));
  earmarked_ = earmark;
  return earmark;
}

std::uint64_t Lender::request_of(const model::Partition& partition, unsigned gpu) const {
  const std::uint64_t present = partition.status.gpus[gpu].memory_request_bytes;
  const Earmark resized = earmarked_.lock();
  if (!resized) return present;
  const auto found = std::ranges::find(*resized, partition.uid, &model::Partition::uid);
  return found != resized->end() ? std::max(present, found->status.gpus.at(gpu).memory_request_bytes) : present;
}

Holder Lender::holder_of(LivePartition& live, Clock::time_point now) const {
  const model::Partition& partition = live.partition;
  const Suspension& suspension = live.suspension;
  const bool stopping = partition.status.state == model::State::kStopping;
  const bool immovable = live.attendance.dated || !live.cards_can_swap;
  Holder holder{.name = partition.name,
                .priority = partition.spec.priority,
                .presence = suspension.presence(),
                .immovable = immovable,
                .suspendable = !immovable && !stopping && suspension.has_rested(kFirstRest, kLongestRest, now),
                .sleeps = live.may_sleep(),
                .serves = live.vigil.serves_requests(now),
                .idle_since = live.vigil.idle_since(now),
                .awake_since = suspension.awake_since()};
  const bool away = holder.presence == Presence::kAway;
  if (away) holder.wish = live.vigil.wish();
  holder.stays_away = away && live.vigil.stays_away(now) && !stopping && !suspension.resume_waits();
  live.ask = away ? std::nullopt : live.directory->memory().smallest_ask();
  if (live.ask) holder.ask = {live.ask->ask.gpu, live.ask->bytes, live.ask->fixed};

  const std::vector<model::Placement>& placements = partition.status.gpus;
  live.left_bytes.resize(placements.size());
  for (unsigned gpu = 0; gpu < placements.size(); ++gpu) {
    const model::Placement& placement = placements[gpu];
    const host::Charges charges = live.charges(gpu);
    Holding& holding = holder.gpus.emplace_back(
        Holding{placement.memory_domain(), request_of(partition, gpu), placement.memory_limit_bytes});
    holding.held_bytes = std::min(charges.used_bytes + charges.granted_bytes, most_held_on(placement));
    holding.moved_bytes = std::min(charges.moved_bytes, most_held_on(placement) - holding.held_bytes);
    // What lies above its limit, after a shrink or for a fence, was never lent and so cannot be called in.
    holding.request_bytes += minus(holding.whole_bytes(), holding.limit_bytes);
    if (live.attendance.dated) holding.held_bytes = std::max(holding.held_bytes, holding.limit_bytes);
    // Its last suspend tells best what the next would leave.
    if (away) live.left_bytes[gpu] = holding.held_bytes;
    const std::uint64_t known = charges.managed_bytes + charges.starting_bytes +
                                live.contexts_on_each_gpu() * placement.traits.layout.context_bytes();
    holding.fixed_bytes = std::min(immovable ? UINT64_MAX : std::max(known, live.left_bytes[gpu]), holding.held_bytes);
  }
  holder.spare_copy_bytes = minus(pinned_bytes_of(live), holder.moved_bytes());
  return holder;
}

policy::memory::Snapshot Lender::snapshot() {
  policy::memory::Snapshot snapshot{.vacancy = vacancy_, .turn = turn_};
  for (const model::Gpu& gpu : gpus_) {
    const std::deque<std::uint64_t>& history = outside_bytes_[gpu.index];
    const std::uint64_t outside = std::max(reserves_[gpu.index], history.empty() ? 0 : std::ranges::min(history));
    const std::int64_t bytes = signed_bytes(gpu.usable_bytes) - signed_bytes(policy::kMpsServerBytes);
    snapshot.cards[gpu.index] = {bytes - signed_bytes(reserves_[gpu.index]), bytes - signed_bytes(outside)};
  }
  std::uint64_t spent = 0;
  for (LivePartition& live : roster_.all()) {
    if (const model::Placement& first = live.partition.status.gpus.front(); first.instance) {
      const std::int64_t bytes = signed_bytes(first.instance->usable_bytes) -
                                 (live.partition.status.under_mps() ? signed_bytes(policy::kMpsServerBytes) : 0);
      snapshot.cards.insert({first.memory_domain(), {bytes, bytes}});
    }
    const Holder& holder = snapshot.holders.emplace_back(holder_of(live, Clock::now()));
    // Admission kept room for each one's first context, which a wake must not give away. It kept none for more.
    const unsigned contexts = live.contexts_on_each_gpu();
    const bool has_first = contexts > 0 || holder.presence != Presence::kAway;
    for (const Holding& holding : holder.gpus) {
      snapshot.cards[holding.card].promised -= has_first ? signed_bytes(policy::kContextOverheadBytes) : 0;
      snapshot.cards[holding.card].held -= signed_bytes(contexts * policy::kContextOverheadBytes);
    }
    spent += minus(holder.moved_bytes(), pinned_bytes_of(live));
  }
  snapshot.host_room_bytes = back_loans(snapshot.holders, std::min(minus(on_host(host_budget_), spent),
                                                                   host::available_host_bytes().value_or(UINT64_MAX)));

  auto holder = snapshot.holders.begin();
  for (LivePartition& live : roster_.all()) {
    live.promised_bytes.clear();
    // Without what lies above the limit, which admission follows by itself even while the lender rests.
    for (unsigned gpu = 0; gpu < holder->gpus.size(); ++gpu)
      live.promised_bytes.push_back(std::max(request_of(live.partition, gpu), holder->gpus[gpu].fixed_bytes));
    live.backing_bytes = holder->backed ? holder->host_need_bytes() : 0;
    ++holder;
  }
  return snapshot;
}

std::vector<LivePartition*> Lender::balance() {
  constexpr unsigned kMostAttempts = 4;
  for (unsigned attempt = 0; attempt < kMostAttempts; ++attempt) {
    const policy::memory::Snapshot seen = snapshot();
    const Rulings rulings = rule(seen, Clock::now());
    if (!lower_allowances(rulings, seen)) continue;

    std::vector<LivePartition*> changed;
    std::size_t index = 0;
    restricts_ = false;
    for (LivePartition& live : roster_.all()) {
      const Presence before = live.suspension.presence();
      if (!rulings.awaits_room) live.suspension.call_off(wire::SwapCause::kRoom);
      const bool has_news = carry_out(live, seen.holders[index], rulings.holders[index]);
      if (has_news || live.suspension.presence() != before) changed.push_back(&live);
      ++index;
    }
    return changed;
  }
  return {};
}

// False if a partition took more meanwhile, so that the rulings would give the same memory out twice.
bool Lender::lower_allowances(const Rulings& rulings, const policy::memory::Snapshot& seen) {
  bool stands = true;
  std::size_t index = 0;
  for (LivePartition& live : roster_.all()) {
    host::MemoryLink& link = live.directory->memory();
    for (unsigned gpu = 0; gpu < seen.holders[index].gpus.size(); ++gpu) {
      const std::optional<std::uint64_t> wanted = rulings.holders[index].allowances[gpu];
      if (!wanted || *wanted >= link.allowance(gpu).value_or(UINT64_MAX)) continue;
      link.allow(gpu, wanted);
      const host::Charges charges = live.charges(gpu);
      stands = stands && std::min(charges.used_bytes + charges.moved_bytes,
                                  most_held_on(live.partition.status.gpus[gpu])) <= *wanted;
    }
    ++index;
  }
  return stands;
}

// Says whether it has become stranded or is no longer so, of which the gateway should hear.
bool Lender::carry_out(LivePartition& live, const Holder& holder, const Ruling& ruling) {
  host::MemoryLink& link = live.directory->memory();
  for (unsigned gpu = 0; gpu < ruling.allowances.size(); ++gpu) {
    live.auditors[gpu].note_allowance(ruling.allowances[gpu], live.charges(gpu));
    link.allow(gpu, ruling.allowances[gpu]);
    restricts_ = restricts_ || ruling.allowances[gpu] || holder.gpus[gpu].fixed_bytes > holder.gpus[gpu].request_bytes;
  }
  if (const std::optional<std::string>& other = ruling.leaves_for) {
    if (holder.borrows()) {
      record_(live, Severity::kWarning, "Repaying",
              text("suspending it until there is room again, since \"{}\" needs memory that it has borrowed", *other));
    }
    if (ruling.recalled) live.vigil.note_recall(live.suspension.awake_since(), Clock::now());
    live.suspension.doze(holder.idle_since ? wire::SwapCause::kIdle : wire::SwapCause::kRoom,
                         text("to make room for \"{}\"", *other));
  }
  if (holder.presence == Presence::kAway) {
    const bool was_stranded = live.suspension.stranded();
    ruling.answer == Answer::kGranted ? live.suspension.wake() : live.suspension.await_room(ruling.reason);
    if (live.suspension.stranded() && live.vigil.is_overdue(turn_, Clock::now())) {
      record_(live, Severity::kWarning, "ResumeWaits", "its resume waits: " + ruling.reason);
    }
    return live.suspension.stranded() != was_stranded;
  }
  if (!live.ask || ruling.answer == Answer::kSoon) return false;
  if (ruling.answer == Answer::kOverdrawn && !std::exchange(live.overdraft_reported, true)) {
    record_(live, Severity::kWarning, "MemoryShort",
            "the GPU may lack memory that is within its request, and no partition can be suspended to make room; see "
            "`tranche get gpus`");
  }
  link.reply(*live.ask, ruling.answer != Answer::kRefused);
  return false;
}

std::string Lender::why_no_room_on_host(const LivePartition& live, std::uint64_t bytes) const {
  std::uint64_t spent = 0;
  std::uint64_t promised = 0;  // the part of that which the kernel has yet to give
  for (const LivePartition& other : roster_.all()) {
    if (&other == &live) continue;
    const std::uint64_t pinned = pinned_bytes_of(other);
    const std::uint64_t taken = std::max(moved_bytes_of(other), pinned);
    const std::uint64_t coming =
        std::max(minus(within_reason(other, other.suspension.claimed_bytes()), taken), other.backing_bytes);
    spent += taken - pinned + coming;
    promised += coming;
  }
  const std::uint64_t budget = on_host(host_budget_);
  const std::uint64_t needed = minus(bytes, pinned_bytes_of(live));
  if (needed > minus(budget, spent)) {
    return text(
        "it needs {} of host memory, but {} of the budget of {} is left; resume another partition, or raise "
        "suspendBudget in the configuration",
        approximate(needed), approximate(minus(budget, spent)), approximate(budget));
  }
  const std::uint64_t available = minus(host::available_host_bytes().value_or(UINT64_MAX), promised);
  if (std::min(needed, minus(bytes, live.attendance.all_moved_bytes())) <= available) return {};
  return text("it needs {} of host memory, but the machine has {} available; free some", approximate(needed),
              approximate(available));
}

bool Lender::may_pin(const LivePartition& live, std::uint64_t bytes) const {
  if (!pinned_budget_) return false;
  std::uint64_t left = on_host(*pinned_budget_);
  for (const LivePartition& other : roster_.all()) {
    if (&other == &live) continue;
    const std::uint64_t coming = other.suspension.awake() ? 0 : other.directory->swap().pinnable_bytes();
    left = minus(left, std::max(pinned_bytes_of(other), within_reason(other, coming)));
  }
  return bytes <= left;
}

}  // namespace tranche::control
