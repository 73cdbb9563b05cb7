#include "host/memory_link.h"

#include <algorithm>

#include "wire/grant.h"
#include "wire/ledger.h"

namespace tranche::host {
namespace {

using wire::Grant;
using wire::Ledger;

std::uint64_t sane(std::uint64_t bytes) { return std::min(bytes, kAbsurdBytes); }

}  // namespace

Charges MemoryLink::charges(unsigned gpu) const {
  return ledger_.with<Ledger>([&](const Ledger& ledger) {
    Charges charges;
    // First, since a guest charges what was granted before it withdraws the ask.
    for (unsigned i = 0, end = wire::slots_in_use(ledger); i < end; ++i) {
      const wire::Slot& slot = ledger.slots[i];
      const wire::Ask ask = slot.ask;
      const bool granted = ask.number != 0 && ask.gpu == gpu && slot.reply == wire::reply_to(ask, true);
      const std::uint64_t coming = granted ? sane(slot.asked_bytes) : 0;
      charges.granted_bytes = sane(charges.granted_bytes + coming);
      if (slot.contexts != 0) continue;
      charges.starting_bytes = sane(charges.starting_bytes + std::max(coming, sane(slot.charged_bytes.at(gpu))));
    }
    const std::uint64_t charged = sane(wire::used_bytes(ledger, gpu));
    charges.moved_bytes = std::min(wire::moved_bytes(ledger, gpu), charged);
    charges.used_bytes = charged - charges.moved_bytes;
    charges.managed_bytes = std::min(wire::unattributed_bytes(ledger, gpu), charges.used_bytes);
    return charges;
  });
}

std::uint64_t MemoryLink::take_peak(unsigned gpu) {
  return ledger_.with<Ledger>([&](Ledger& ledger) {
    std::atomic<std::uint64_t>& peak = ledger.peak_bytes.at(gpu);
    return peak != 0 ? peak.exchange(0) : 0;  // a store would dirty the page of an idle partition
  });
}

std::optional<std::uint64_t> MemoryLink::allowance(unsigned gpu) const {
  const std::uint64_t bytes =
      grant_.with<Grant>([&](const Grant& grant) { return grant.gpus.at(gpu).memory_allowance_bytes.load(); });
  return bytes != 0 ? std::optional(bytes) : std::nullopt;
}

void MemoryLink::allow(unsigned gpu, std::optional<std::uint64_t> bytes) {
  grant_.with<Grant>([&](Grant& grant) {
    put(grant.gpus.at(gpu).memory_allowance_bytes, bytes ? std::max<std::uint64_t>(*bytes, 1) : 0);
  });
}

void MemoryLink::set_request(unsigned gpu, std::uint64_t bytes) {
  grant_.with<Grant>([&](Grant& grant) { put(grant.gpus.at(gpu).memory_request_bytes, bytes); });
}

void MemoryLink::set_zeroing(bool on_release, bool on_taking) {
  grant_.with<Grant>([&](Grant& grant) {
    put(grant.zeroing, (on_release ? wire::kZeroOnRelease : 0) | (on_taking ? wire::kZeroOnTaking : 0));
  });
}

std::optional<OpenAsk> MemoryLink::smallest_ask() const {
  return ledger_.with<Ledger>([&](const Ledger& ledger) {
    std::optional<OpenAsk> smallest;
    for (unsigned i = 0, end = wire::slots_in_use(ledger); i < end; ++i) {
      const wire::Slot& slot = ledger.slots[i];
      const wire::Ask ask = slot.ask;
      const OpenAsk open{i, ask, sane(slot.asked_bytes), ask.fixed != 0 || slot.contexts == 0};
      if (open.ask.number == 0 || open.ask.gpu >= gpu_count_ || wire::answers(slot.reply, open.ask)) continue;
      if (!smallest || open.bytes < smallest->bytes) smallest = open;
    }
    return smallest;
  });
}

void MemoryLink::reply(const OpenAsk& open, bool granted) {
  ledger_.with<Ledger>([&](Ledger& ledger) {
    std::atomic<wire::Reply>& reply = ledger.slots.at(open.slot).reply;
    reply = wire::reply_to(open.ask, granted);
    wake_waiters(reply);
  });
}

}  // namespace tranche::host
