#include "policy/objections.h"

#include <algorithm>

#include "base/text.h"

namespace tranche::policy {
namespace {

// Below this, what the card holds for nobody is the driver's own rounding, and not worth a word.
constexpr std::uint64_t kNoticeableBytes = 128 * kMiB;

// An instance's SMs count as enough for a request that is this many more, as an H100's 64 do for 50% of its 132.
constexpr unsigned kRoundingSms = 4;

// The API hides this from tenants by its brackets.
std::string outsiders_of(const Card& card) {
  std::vector<std::string> names;
  for (const Outsider& outsider : card.outsiders) names.push_back(outsider.name);
  return names.empty() ? "" : text(" ({})", first_few(names));
}

// Every admission asks this of each full card, so it spells only the names that are shown.
std::string memory_holders(const Card& card) {
  std::vector<const Resident*> largest;
  for (const Resident& resident : card.residents) largest.push_back(&resident);
  std::ranges::stable_sort(largest, std::greater(), &Resident::reserved_bytes);
  std::vector<std::string> names(std::min(largest.size(), kFew));
  for (std::size_t i = 0; i < names.size(); ++i)
    names[i] = text("\"{}\" has {}", largest[i]->name, approximate(largest[i]->reserved_bytes));
  std::vector<std::string> holders;
  if (!names.empty()) holders.push_back(some_of(names, largest.size()));
  if (others_use(card)) holders.push_back(outside_use(card));
  if (card.set_aside_bytes > 0)
    holders.push_back(text("{} is the configured reserve", approximate(card.set_aside_bytes)));
  holders.push_back(text("{} is kept for the driver", approximate(card.overhead_bytes())));
  return text("of {} usable, {}", approximate(card.gpu.usable_bytes), join(holders, ", "));
}

std::string compute_holders(const Card& card) {
  std::vector<std::string> names;
  for (const Resident& resident : card.residents) {
    if (resident.compute_request == Share{}) continue;
    names.push_back(text("\"{}\" has {}", resident.name, spell(resident.compute_request)));
  }
  return first_few(names);
}

}  // namespace

std::string outside_use(const Card& card) {
  return text("programs outside Tranche hold {}{}", approximate(card.outside_bytes()), outsiders_of(card));
}

bool others_use(const Card& card) { return !card.outsiders.empty() || card.outside_bytes() >= kNoticeableBytes; }

std::string holders_of(const Card& card) {
  std::vector<std::string> names;
  for (const Resident& resident : card.residents) names.push_back(text("\"{}\"", resident.name));
  if (!others_use(card)) return first_few(names);
  return text("{}{}programs outside Tranche{}", first_few(names), names.empty() ? "" : " and ", outsiders_of(card));
}

std::string compute_objection(Share request, const Card& card) {
  if (card.instance) {
    const auto sms = static_cast<unsigned>(request.of(card.instance->card_sms));
    if (sms > card.instance->sms + kRoundingSms) {
      return text("needs {} of the compute, which is {} SMs, but {} has {}; ask for less", spell(request), sms,
                  card.name(), card.instance->sms);
    }
  }
  const std::string place = card.pool ? text("the pool \"{}\"", card.pool->spec.name) : card.name();
  if (card.pool && request.of(card.pool->card_sms) > card.pool->layout.sms) {
    return text("needs {} of the compute, which is {} SMs, but {} has {}; ask for less", spell(request),
                request.of(card.pool->card_sms), place, card.pool->layout.sms);
  }
  const Share needed = card.own_share(request);
  const Share left = kWholeShare - card.compute_requested();
  if (needed <= left) return {};
  return text(
      "needs {} of the compute, but {} has {} unreserved, {} short: {}; ask for less, or resize or end one of them",
      spell(needed), place, spell(left), spell(needed - left), compute_holders(card));
}

std::string memory_objection(std::uint64_t needed, std::uint64_t own_bytes, const Card& card) {
  const std::uint64_t left = own_bytes > 0 ? card.room_to_grow_bytes() : card.unreserved_bytes();
  if (needed <= own_bytes + left) return {};
  const bool alone = card.residents.size() == (own_bytes > 0 ? 1 : 0) && !others_use(card);
  return text("needs {}{}, but {} has {} unreserved, {} short: {}; ask for less{}", approximate(needed - own_bytes),
              own_bytes > 0 ? " more" : "", card.name(), approximate(left), approximate(needed - own_bytes - left),
              memory_holders(card), alone ? "" : ", or resize or end one of them");
}

std::string size_objection(const model::PartitionSpec& spec, const Card& card, const Card& whole) {
  const std::uint64_t limit = bytes_in(card, whole, spec, spec.memory_limit);
  std::string why = memory_objection(std::min(bytes_in(card, whole, spec, spec.memory_request), limit), 0, card);
  if (why.empty()) why = memory_objection(limit, 0, card.emptied());
  return why.empty() ? compute_objection(spec.requested_compute(), card) : why;
}

}  // namespace tranche::policy
