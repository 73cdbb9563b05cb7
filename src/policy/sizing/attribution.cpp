#include "policy/sizing/attribution.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "base/text.h"

namespace tranche::policy::sizing {
namespace {

// A pod and its successor both appear in the step of the change, and a range query can repeat that in the next.
constexpr StepIndex kHandoverSteps = 2;
constexpr float kUnusedPercent = 1;
constexpr float kUnexplainedPercent = 10;  // instances' shares of the SMs differ from their slices' by less
constexpr std::array kMeasures{&Series::memory_mib, &Series::compute, &Series::bandwidth};

// What was reported for a whole card, or for one MIG instance.
struct Device {
  std::vector<Series> held;
  std::optional<Series> own;
  bool additive = false;  // its holders ran together, each with readings of its own
};

void absorb(Series& into, const Series& other) {
  into.from = std::min(into.from, other.from);
  into.to = std::max(into.to, other.to);
  into.trust = std::max(into.trust, other.trust);
  for (const auto measure : kMeasures) (into.*measure).raise_to(other.*measure);
}

// Equal zeros prove nothing: two idle tenants have them too.
bool agree(const Timeline& a, const Timeline& b) {
  StepIndex same = 0, different = 0;
  for (StepIndex step = std::max(a.first, b.first); step < std::min(a.end(), b.end()); ++step) {
    const float ours = a.at(step), theirs = b.at(step);
    if (known(ours) && known(theirs) && ours + theirs > 0) ++(ours == theirs ? same : different);
  }
  return same > different;
}

bool are_copies(const Series& a, const Series& b) {
  if (a.exact || b.exact) return false;
  if (agree(a.memory_mib, b.memory_mib) || agree(a.compute, b.compute)) return true;
  return !(a.memory_mib.peak() > 0 || b.memory_mib.peak() > 0 || a.compute.peak() > 0 || b.compute.peak() > 0);
}

bool run_together(const Series& a, const Series& b) {
  const StepIndex overlap = std::min(a.to, b.to) - std::max(a.from, b.from);
  return overlap > kHandoverSteps || (a.from == b.from && a.to == b.to);
}

std::string list_of(const std::set<std::string>& names) { return first_few({names.begin(), names.end()}, 3); }

void merge_copies(Device& device, const std::string& name) {
  std::vector<Series>& held = device.held;
  std::ranges::stable_sort(held, {}, &Series::from);
  for (auto a = held.begin(); a != held.end(); ++a) {
    for (auto b = a + 1; b != held.end() && b->from < a->to; ++b) {
      if ((a->copied && b->copied) || !run_together(*a, *b)) continue;
      if (are_copies(*a, *b)) {
        a->copied = b->copied = true;
      } else {
        device.additive = true;
      }
    }
  }
  std::optional<Series> shared;
  std::set<std::string> workloads, members;
  for (const Series& series : held) {
    if (!series.copied) continue;
    workloads.insert(series.workload);
    members.insert(series.member);
    if (!shared) shared = series;
    absorb(*shared, series);
  }
  if (!shared) return;
  std::erase_if(held, [](const Series& series) { return series.copied; });
  shared->workload = text("{} on {}", list_of(workloads), name);
  shared->member = list_of(members);
  held.push_back(std::move(*shared));
}

Timeline compute_of(const Device& device) {
  Timeline busy;
  for (const Series& series : device.held) device.additive ? busy.add(series.compute) : busy.raise_to(series.compute);
  if (device.own) busy.raise_to(device.own->compute);
  return busy;
}

// Labels lag behind the pods, so the steps next to a holder's are that holder's too.
void subtract(Series& own, const Series& holder) {
  for (const auto measure : kMeasures) {
    Timeline& line = own.*measure;
    if ((holder.*measure).values.empty()) continue;
    for (StepIndex step = std::max(line.first, holder.from - 1); step < std::min(line.end(), holder.to + 1); ++step) {
      line.slot(step) = kUnknown;
    }
  }
}

// The stretches in which something that no label names was using the device.
void add_remainders(const Series& own, std::vector<Series>& result) {
  const auto has_reading = [&](StepIndex step) {
    return known(own.memory_mib.at(step)) || known(own.compute.at(step));
  };
  for (StepIndex from = own.from; from < own.to; ++from) {
    StepIndex to = from;
    while (to < own.to && has_reading(to)) ++to;
    if (to == from) continue;
    Series stretch{.card = own.card, .instance = own.instance, .profile = own.profile, .workload = own.workload};
    stretch.copied = own.copied;
    stretch.from = from;
    stretch.to = to;
    for (const auto measure : kMeasures) stretch.*measure = (own.*measure).part(from, to);
    if (stretch.memory_mib.peak() > kUnusedMib || stretch.compute.peak() > kUnusedPercent) {
      result.push_back(std::move(stretch));
    }
    from = to;
  }
}

using Devices = std::map<std::string, Device>;  // of one card, by instance

// Of the whole card.
Timeline compute_of_instances(const Devices& devices, const CardModel* model) {
  Timeline busy;
  for (const auto& [instance, device] : devices) {
    const Series& any = device.own ? *device.own : device.held.front();
    if (!instance.empty()) busy.add(compute_of(device), compute_fraction(model, any.profile));
  }
  return busy;
}

// Leaves the card's own series with the work of instances that have no series, as in an export of some of them.
void subtract_instances(Series& card, const Devices& devices, const CardModel* model) {
  const Timeline whole = card.compute, explained = compute_of_instances(devices, model);
  for (const auto& [instance, device] : devices) {
    if (instance.empty()) continue;
    if (device.own) subtract(card, *device.own);
    for (const Series& holder : device.held) subtract(card, holder);
  }
  for (StepIndex step = whole.first; step < whole.end(); ++step) {
    const float rest = whole.at(step) - explained.at(step);
    if (rest > kUnexplainedPercent) card.compute.slot(step) = rest;
  }
  card.copied = true;
}

void add_series(Devices& devices, const CardModel* model, std::vector<Series>& result) {
  // The whole card comes first, while its instances still have their series.
  for (auto& [instance, device] : devices) {
    if (device.own) {
      const bool is_split = instance.empty() && devices.size() > 1;
      for (const Series& holder : device.held) subtract(*device.own, holder);
      if (is_split) subtract_instances(*device.own, devices, model);
      is_split || !device.held.empty() ? add_remainders(*device.own, result) : result.push_back(std::move(*device.own));
    }
    for (Series& holder : device.held) result.push_back(std::move(holder));
  }
}

void identify(Card& card, CardUse& use, const std::vector<Series*>& all) {
  std::string_view profile;
  for (const Series* series : all) profile = std::max<std::string_view>(profile, series->profile);
  use.model = find_card_model(card.model, card.memory_mib, profile);
  if (use.model != nullptr && !known(card.memory_mib)) card.memory_mib = use.model->memory_mib;
}

// Returns the step after the card's last.
StepIndex note_presence(CardUse& use, const std::vector<Series*>& all, StepIndex steps, bool snapshots) {
  StepIndex to = 0;
  for (const Series* series : all) to = std::max(to, series->to);
  // Logs of several machines end at different times, and a snapshot says nothing of what came after it.
  use.present = to >= steps - std::max(steps / 10, kHandoverSteps) || snapshots;
  return to;
}

void count_use(const Devices& devices, CardUse& use, Attribution& result) {
  Timeline busy = compute_of_instances(devices, use.model);
  if (const auto whole = devices.find(""); whole != devices.end()) busy.raise_to(compute_of(whole->second));
  Timeline seen = busy;
  for (std::size_t i = 0; i < busy.values.size(); ++i) {
    if (!known(busy.values[i])) continue;
    busy.values[i] = std::min(busy.values[i], 100.0F);
    seen.values[i] = 1;
    use.busy_steps += busy.values[i] / 100.0;
    ++use.known_steps;
  }
  result.busy_cards.add(busy, 0.01F);
  result.seen_cards.add(seen);
}

}  // namespace

bool is_unused(const Series& series) {
  return series.member.empty() && series.memory_mib.peak() <= kUnusedMib && series.compute.peak() <= kUnusedPercent;
}

Attribution attribute(Observations& fleet) {
  std::vector<std::vector<Series*>> by_card(fleet.cards.size());
  for (Series& series : fleet.series) by_card[series.card].push_back(&series);
  std::map<std::string, unsigned> uses_of_name;
  for (const Card& card : fleet.cards) ++uses_of_name[card.name()];
  const bool snapshots =
      std::ranges::all_of(fleet.series, [](const Series& series) { return series.to - series.from <= kHandoverSteps; });

  Attribution result{std::vector<CardUse>(fleet.cards.size())};
  std::vector<Series> attributed;
  for (std::size_t index = 0; index < fleet.cards.size(); ++index) {
    Card& card = fleet.cards[index];
    CardUse& use = result.cards[index];
    if (uses_of_name[card.name()] > 1) card.index.clear();
    identify(card, use, by_card[index]);
    const StepIndex last = note_presence(use, by_card[index], fleet.steps, snapshots);

    Devices devices;
    for (Series* series : by_card[index]) {
      Device& device = devices[series->instance];
      if (!series->workload.empty()) {
        device.held.push_back(std::move(*series));
      } else if (device.own) {
        absorb(*device.own, *series);
      } else {
        device.own = std::move(*series);
      }
    }
    for (auto& [instance, device] : devices) {
      const std::string name = instance.empty() ? card.name() : text("{}/mig{}", card.name(), instance);
      if (device.own) device.own->workload = name;
      merge_copies(device, name);
    }
    count_use(devices, use, result);

    const std::size_t before = attributed.size();
    add_series(devices, use.model, attributed);
    for (std::size_t i = before; i < attributed.size(); ++i) {
      if (use.present && attributed[i].to == last) attributed[i].to = fleet.steps;
    }
  }
  fleet.series = std::move(attributed);
  return result;
}

}  // namespace tranche::policy::sizing
