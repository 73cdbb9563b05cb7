#include "kube/node/lodgings.h"

#include <algorithm>
#include <thread>

#include "base/file.h"
#include "base/log.h"
#include "container/cdi_spec.h"
#include "kube/node/site.h"

namespace tranche::kube {
namespace {

using model::State;

constexpr Duration kBetweenLooksForRoom = 100ms;

bool wants_mps(const model::Partition& partition) {
  const model::Isolation tier = partition.spec.isolation;
  return tier == model::Isolation::kMps || tier == model::Isolation::kMigMps || partition.status.under_mps();
}

// False if what it names is not there.
template <typename Step>
bool if_there(Step step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return false;
  }
}

model::Partition first_manifest(const Lodging& lodging, const Json& pod) {
  try {
    return resized(lodging, pod);
  } catch (const Error&) {
    return lodging.manifest();  // the sweep reports the annotation
  }
}

}  // namespace

std::string cdi_file_of(const Lodging& lodging) {
  return text("{}/{}", kCdiDirectory, container::spec_file(lodging.partition.name));
}

std::vector<Lodging> Lodgings::all() const {
  std::vector<Lodging> lodgings;
  for (const model::Partition& partition : daemon_.partitions({})) {
    if (auto lodging = lodging_in(partition)) lodgings.push_back(std::move(*lodging));
  }
  return lodgings;
}

std::optional<Lodging> Lodgings::find(const std::string& name) const {
  std::optional<Lodging> found;
  if_there([&] { found = lodging_in(daemon_.partitions(name).front()); });
  return found;
}

// One that waits in the daemon's queue keeps every later pod off its card, and its room may never come, as when the
// scheduler has allocated a device twice. So it joins only for the last of its time, in which idle partitions make way.
void Lodgings::provide(const std::vector<Lodging>& wanted, const Json& pod, Duration patience) {
  const Clock::time_point deadline = Clock::now() + patience, joins = deadline - patience / 5;
  while (!declare(wanted, pod, Clock::now() >= joins)) std::this_thread::sleep_for(kBetweenLooksForRoom);

  const auto look = [&] {
    std::vector<Lodging> found;
    for (const Lodging& lodging : wanted) found.push_back({daemon_.partitions(lodging.partition.name).front()});
    return found;
  };
  const auto waits = [](const Lodging& one) { return one.partition.status.state == State::kPending; };
  std::vector<Lodging> made = look();
  // Another call for the same claim may give up first, and release them.
  const auto is_settled = [&] { return std::ranges::none_of(made, waits) || !if_there([&] { made = look(); }); };
  wait_until(std::chrono::ceil<Duration>(deadline - Clock::now()), is_settled);
  try {
    for (const Lodging& lodging : made) require_ready(lodging);
  } catch (const Error&) {
    for (const Lodging& lodging : made) release(lodging);
    throw;
  }
}

bool Lodgings::declare(const std::vector<Lodging>& wanted, const Json& pod, bool may_queue) {
  model::Manifests manifests;
  for (const Lodging& lodging : wanted) manifests.partitions.push_back(first_manifest(lodging, pod));
  const std::string tenant = cluster::namespace_of(pod);
  const std::lock_guard lock(changing_);
  if (mps_closed_ && std::ranges::any_of(manifests.partitions, wants_mps))
    fail(Code::kUnavailable, "the pod of MPS on this node is being replaced");
  // One that is there may have a quota and a weight from the operator.
  if (!if_there([&] { daemon_.tenants(tenant); })) manifests.tenants.push_back({tenant});
  const auto waits = [](const model::Change& change) { return change.state == State::kPending; };
  if (!may_queue && std::ranges::any_of(daemon_.apply(manifests, true).changes, waits)) return false;
  daemon_.apply(manifests, false);
  return true;
}

void Lodgings::require_ready(const Lodging& lodging) const {
  const model::Partition& partition = lodging.partition;
  if (partition.status.state == State::kPending || partition.status.state == State::kStopping)
    fail(Code::kUnavailable, "its partition is {}: {}", word(partition.status.state), partition.status.reason);
  if (exists(cdi_file_of(lodging))) return;
  const std::vector<model::Event> events = daemon_.events(partition.name);
  fail(Code::kUnavailable, "its partition has no CDI device: {}",
       events.empty() ? "see the daemon's log" : events.back().message);
}

void Lodgings::update(const Lodging& lodging, const model::Partition& wanted) {
  const std::lock_guard lock(changing_);
  const std::optional<Lodging> now = find(wanted.name);
  if (now && now->partition.uid == lodging.partition.uid && now->partition.status.lifetime.declared)
    daemon_.apply({.partitions = {wanted}}, false);
}

void Lodgings::release(const Lodging& lodging) const {
  const model::Partition& partition = lodging.partition;
  if (if_there([&] { daemon_.release(partition); }))
    log_line(text("released {} of {}/{}", partition.name, partition.tenant, partition.spec.pod->name));
}

bool Lodgings::close_mps() {
  const std::lock_guard lock(changing_);
  return mps_closed_ = mps_closed_ || std::ranges::none_of(daemon_.partitions({}), wants_mps);
}

void Lodgings::open_mps() {
  const std::lock_guard lock(changing_);
  mps_closed_ = false;
}

void Lodgings::end_daemon_if_idle() {
  const std::lock_guard lock(changing_);
  if (!daemon_.partitions({}).empty()) return;
  log_line("restarting the daemon, for other cards to be handed over for MIG");
  daemon_.shut_down();
}

}  // namespace tranche::kube
