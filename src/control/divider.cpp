#include "control/divider.h"

#include <algorithm>

#include "base/error.h"

namespace tranche::control {
namespace {

using model::GpuInstance;
using model::Origin;
using model::Severity;
using policy::mig::Cut;
using policy::mig::Shape;

constexpr Duration kBetweenRebuilds = 30s;
constexpr const char* kNotHandedOver =
    "it is not handed over to Tranche; list it under mig.gpus in the daemon's configuration";

bool is_at(const GpuInstance& instance, const Cut& cut) {
  return instance.profile == cut.profile && instance.start == cut.start;
}

bool is_among(const GpuInstance& instance, const std::vector<Cut>& cuts) {
  return std::ranges::any_of(cuts, [&](const Cut& cut) { return is_at(instance, cut); });
}

bool is_in_place(const Shape& declared, const model::MigState& state) {
  const Shape present = policy::mig::shape_of(state);
  const auto is_there = [&](const Cut& cut) { return std::ranges::count(present.cuts, cut) > 0; };
  return declared.enabled == present.enabled && std::ranges::all_of(declared.cuts, is_there);
}

bool is_of_instance(const MpsService* service) { return service->scope().starts_with("MIG-"); }

std::string describe(const model::MigState& state) {
  std::vector<std::string> all(state.instances.size());
  std::ranges::transform(state.instances, all.begin(), policy::mig::describe);
  if (!state.enabled) return "MIG mode off";
  return all.empty() ? "MIG mode on and no instances" : join(all, ", ");
}

}  // namespace

Divider::Divider(Machine& machine, MpsServices& mps, const model::Config& config, Tell tell)
    : machine_(machine),
      mps_(mps),
      handed_over_(handed_over(config, machine.gpus())),
      tell_(std::move(tell)),
      records_(read_mig_records(machine.state().mig())) {
  for (const model::Gpu& gpu : machine.gpus()) needs_reset_.push_back(!machine.mig().switches_without_reset(gpu));
}

Survey Divider::survey() {
  Survey survey{.changes = changes_};
  survey.cards = machine_.survey();
  for (const model::Gpu& gpu : machine_.gpus()) {
    if (std::optional<model::MigCard>& card = survey.cards[gpu.index].mig) annotate(gpu, *card);
  }
  return survey;
}

void Divider::annotate(const model::Gpu& gpu, model::MigCard& card) const {
  card.handed_over = handed_over_[gpu.index];
  const MigRecord record = card.handed_over ? record_of(gpu.index) : MigRecord{};
  card.switches = record.switched;
  for (GpuInstance& instance : card.instances) {
    if (is_among(instance, record.on_demand)) instance.origin = Origin::kOnDemand;
    if (record.declared && is_among(instance, record.declared->cuts)) instance.origin = Origin::kDeclared;
  }
  const auto is_placed = [](const GpuInstance& instance) { return instance.start.has_value(); };
  if (!card.handed_over) {
    card.obstacle = kNotHandedOver;
  } else if (record.declared && !record.declared->enabled) {
    card.obstacle = "its declared layout has MIG mode off; declare another, or run `tranche mig --release`";
  } else if (card.profiles.empty() || !std::ranges::all_of(card.instances, is_placed)) {
    card.obstacle = "the driver does not give its profiles; changing MIG takes a daemon of root's";
  } else if (record.declared && !is_in_place(*record.declared, card)) {
    card.obstacle = "its declared layout is not in place; see `tranche get events`";
  } else if (!card.enabled && needs_reset_[gpu.index]) {
    card.obstacle =
        text("MIG mode takes a reset on this card; drain it, run `nvidia-smi -i {} -mig 1` and reset it", gpu.index);
  }
}

MigRecord Divider::record_of(unsigned gpu) const {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(machine_.gpus()[gpu].uuid);
  return found != records_.end() ? found->second : MigRecord{};
}

void Divider::keep(unsigned gpu, const MigRecord& record) {
  if (record == record_of(gpu)) return;
  MigRecords changed = records_;
  changed[machine_.gpus()[gpu].uuid] = record;
  write_mig_records(machine_.state().mig(), changed);
  const std::lock_guard lock(mutex_);
  records_ = std::move(changed);
  ++changes_;
}

bool Divider::may_need_tidying() const {
  const auto has_record = [&](const model::Gpu& gpu) {
    return handed_over_[gpu.index] && record_of(gpu.index) != MigRecord{};
  };
  const auto holds_instance = [](const MpsService* service) {
    return is_of_instance(service) && !service->is_at_rest();
  };
  return std::ranges::any_of(machine_.gpus(), has_record) || std::ranges::any_of(mps_.all(), holds_instance);
}

model::MigCard Divider::read(unsigned gpu) {
  const std::optional<model::MigCard> card = machine_.read_mig(machine_.gpus()[gpu]);
  if (!card) fail(Code::kUnavailable, "GPU {} does not say how it is divided; check it with nvidia-smi", gpu);
  return *card;
}

void Divider::rest_mps(const std::string& scope) {
  for (MpsService* service : mps_.all()) {
    if (service->scope() == scope) service->rest();
  }
}

// It goes by what is on the card, so it also undoes a change that has got halfway.
void Divider::take_shape(const model::Gpu& gpu, const Shape& shape) {
  const device::Mig mig = machine_.mig();
  if (shape.enabled && !read(gpu.index).enabled) {
    rest_mps(gpu.uuid);
    mig.set_mode(gpu, true);
    machine_.read_minors();
  }
  const model::MigCard card = read(gpu.index);
  std::vector<GpuInstance> kept;
  for (const GpuInstance& instance : card.instances) {
    if (std::ranges::any_of(shape.cuts, [&](const Cut& cut) { return policy::mig::stays(instance, cut); })) {
      kept.push_back(instance);
      continue;
    }
    for (const model::ComputeInstance& part : instance.parts) {
      rest_mps(part.uuid);
      mig.destroy_part(gpu, instance.id, part.id);
    }
    mig.destroy(gpu, instance.id);
  }
  for (const Cut& cut : shape.cuts) {
    const model::MigProfile* profile = policy::mig::find_profile(card.profiles, cut.profile);
    if (profile == nullptr)
      fail(Code::kRefused, "GPU {}: {}", gpu.index, policy::mig::lack_of({cut.profile}, card.profiles));
    const auto old = std::ranges::find_if(kept, [&](const GpuInstance& instance) { return is_at(instance, cut); });
    const GpuInstance instance = old != kept.end() ? *old : GpuInstance{mig.create(gpu, *profile, cut.start)};
    std::vector<unsigned> missing = cut.parts;
    for (const model::ComputeInstance& part : instance.parts) missing.erase(std::ranges::find(missing, part.slices));
    for (const unsigned slices : missing) mig.create_part(gpu, instance.id, slices);
  }
  if (shape.enabled || !card.enabled) return;
  mig.set_mode(gpu, false);
  machine_.read_minors();
}

void Divider::change(unsigned gpu, const Shape& shape) {
  const model::MigCard before = read(gpu);
  const std::vector<std::string> steps = policy::mig::steps_to(shape, before);
  if (steps.empty()) return;
  try {
    take_shape(machine_.gpus()[gpu], shape);
    ++changes_;
  } catch (const Error& error) {
    std::string outcome = "the card is as it was";
    try {
      take_shape(machine_.gpus()[gpu], policy::mig::shape_of(before));
    } catch (const Error& second) {
      ++changes_;
      outcome = text("undoing the change failed too ({}), and it now has {}", second.what(), describe(read(gpu)));
    }
    ++changes_;
    fail(error.code(), "{}; {}", error.what(), outcome);
  }
  tell_(Severity::kNormal, "MigChanged", text("GPU {}: {}", gpu, join(steps, "; ")));
}

void Divider::begin(const std::vector<policy::Card>& cards) {
  for (const policy::Card& card : cards) {
    const unsigned gpu = card.gpu.index;
    if (!handed_over_[gpu] || !card.mig || card.mig->enabled || record_of(gpu).declared) continue;
    try {
      if (needs_reset_[gpu] || card.mig->profiles.empty()) change(gpu, policy::mig::plan_shape(card, {gpu, true}));
    } catch (const Error& error) {
      tell_(Severity::kWarning, "MigFailed", error.what());
    }
  }
}

void Divider::provide(unsigned gpu, const model::Instance& instance) {
  const model::MigCard card = read(gpu);
  Shape shape = policy::mig::shape_of(card);
  MigRecord record = record_of(gpu);
  record.switched = record.switched || (!shape.enabled && !record.declared);
  shape.enabled = true;
  const Cut place{instance.profile, instance.start.value()};
  const auto old = std::ranges::find_if(card.instances, [&](const GpuInstance& one) { return is_at(one, place); });
  if (old == card.instances.end() && std::ranges::count(record.on_demand, place) == 0)
    record.on_demand.push_back(place);
  Cut& cut = old != card.instances.end() ? shape.cuts[old - card.instances.begin()] : shape.cuts.emplace_back(place);
  cut.parts.push_back(instance.slices);
  std::ranges::sort(cut.parts, std::greater());
  keep(gpu, record);
  change(gpu, shape);
}

void Divider::rest_idle_mps(const std::vector<policy::Card>& cards) {
  for (MpsService* service : mps_.all()) {
    const auto uses_it = [&](const policy::Resident& one) {
      return one.instance && one.instance->uuid == service->scope();
    };
    const auto has_user = [&](const policy::Card& card) { return std::ranges::any_of(card.residents, uses_it); };
    if (is_of_instance(service) && std::ranges::none_of(cards, has_user)) service->rest();
  }
}

void Divider::tidy_card(const policy::Card& card, bool& done) {
  const unsigned gpu = card.gpu.index;
  MigRecord record = record_of(gpu);
  if (record.declared && !is_in_place(*record.declared, *card.mig)) {
    done = false;
    if (Clock::now() < next_rebuilds_[gpu]) return;
    next_rebuilds_[gpu] = Clock::now() + kBetweenRebuilds;
    change(gpu, policy::mig::restored(*record.declared, card));
    next_rebuilds_.erase(gpu);
    return;
  }
  const Shape present = policy::mig::shape_of(*card.mig);
  Shape shape{present.enabled};
  record.on_demand.clear();
  for (std::size_t i = 0; i < present.cuts.size(); ++i) {
    const GpuInstance& instance = card.mig->instances[i];
    const bool is_ours = instance.origin == Origin::kOnDemand;
    if (is_ours && policy::mig::holders_in(card, instance).empty()) continue;
    shape.cuts.push_back(present.cuts[i]);
    if (!is_ours) continue;
    record.on_demand.push_back({instance.profile, present.cuts[i].start});
    // Nobody tells the daemon when a program outside Tranche ends.
    done = done && !card.within(instance_of(*card.mig, instance, {}), false).residents.empty();
  }
  if (record.switched && shape.cuts.empty()) shape.enabled = false;
  record.switched = record.switched && shape.enabled;
  if (shape != present) change(gpu, shape);
  keep(gpu, record);
}

bool Divider::tidy(const std::vector<policy::Card>& cards) {
  rest_idle_mps(cards);
  bool done = true;
  for (const policy::Card& card : cards) {
    try {
      if (handed_over_[card.gpu.index] && card.mig) tidy_card(card, done);
    } catch (const Error& error) {
      done = false;
      if (std::exchange(complaints_[card.gpu.index], error.what()) != error.what())
        tell_(Severity::kWarning, "MigFailed", error.what());
    }
  }
  return done;
}

Shape Divider::plan(const model::MigLayout& layout, const policy::Card& card) const {
  if (!card.mig) {
    if (!layout.enabled) return {};
    fail(Code::kRefused, "{} ({}) has no MIG, or does not answer; leave it out", card.name(), card.gpu.model);
  }
  if (!card.mig->handed_over) fail(Code::kRefused, "cannot change {}: {}", card.name(), kNotHandedOver);
  if (card.mig->profiles.empty() && layout.enabled)
    fail(Code::kRefused, "cannot change {}: {}", card.name(), card.mig->obstacle);
  return policy::mig::plan_shape(card, layout);
}

std::vector<model::MigOutcome> Divider::declare(const std::vector<model::MigLayout>& layouts,
                                                const std::vector<policy::Card>& cards, bool dry_run) {
  std::vector<model::MigOutcome> outcomes;
  std::map<unsigned, Shape> shapes;
  for (const model::MigLayout& layout : layouts) {
    if (layout.gpu >= cards.size()) fail(Code::kRefused, "there is no GPU {}; see `tranche get gpus`", layout.gpu);
    if (std::ranges::count(layouts, layout.gpu, &model::MigLayout::gpu) > 1)
      fail(Code::kInvalid, "GPU {} has two layouts", layout.gpu);
    const policy::Card& card = cards[layout.gpu];
    const Shape shape = plan(layout, card);
    outcomes.push_back({layout.gpu, policy::mig::steps_to(shape, card.mig.value_or(model::MigCard{}))});
    if (card.mig) shapes[layout.gpu] = shape;
  }
  if (dry_run) return outcomes;

  // A daemon that dies halfway leaves the next to make the rest.
  std::vector<std::pair<unsigned, MigRecord>> before;
  std::vector<unsigned> changed;
  try {
    for (const auto& [gpu, shape] : shapes) {
      before.emplace_back(gpu, record_of(gpu));
      keep(gpu, {shape});
    }
    for (const auto& [gpu, shape] : shapes) {
      change(gpu, shape);
      changed.push_back(gpu);
    }
  } catch (const Error& error) {
    std::string message = error.what();
    for (const auto& [gpu, record] : before) {
      try {
        if (std::ranges::count(changed, gpu) > 0) change(gpu, policy::mig::shape_of(*cards[gpu].mig));
        keep(gpu, record);
      } catch (const Error& second) {
        message += text("; GPU {} keeps its new layout: {}", gpu, second.what());
      }
    }
    throw Error(error.code(), message);
  }
  return outcomes;
}

void Divider::release() {
  for (const model::Gpu& gpu : machine_.gpus()) {
    MigRecord record = record_of(gpu.index);
    const std::optional<Shape> declared = std::exchange(record.declared, std::nullopt);
    if (!declared) continue;
    for (const Cut& cut : declared->cuts) record.on_demand.push_back({cut.profile, cut.start});
    record.switched = declared->enabled && !needs_reset_[gpu.index];
    keep(gpu.index, record);
  }
}

}  // namespace tranche::control
