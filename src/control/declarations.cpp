// Control's part in objects that last: applying manifests, and deleting tenants.
#include <algorithm>

#include "base/error.h"
#include "control/control.h"
#include "model/offers.h"
#include "policy/apply.h"

namespace tranche::control {
namespace {

std::string summarise(const std::vector<model::Change>& changes) {
  std::vector<std::string> parts;
  for (const model::Change& change : changes) {
    if (change.action != model::Action::kUnchanged)
      parts.push_back(text("{} {} {}", word(change.action), lower(change.kind), change.name));
  }
  return parts.empty() ? "nothing had to change" : join(parts, ", ");
}

void require_unused(const std::string& tenant, const Roster& roster) {
  const auto concerns_it = [&](const model::Partition& partition) {
    return partition.tenant == tenant || std::ranges::count(audience(partition), tenant) > 0;
  };
  const std::vector<model::Partition> partitions = roster.records(concerns_it);
  const auto found = std::ranges::find_if(partitions, concerns_it);
  if (found == partitions.end()) return;
  if (found->tenant == tenant) {
    fail(Code::kRefused, "tenant {} still has the partition {}; delete that first", tenant, found->name);
  }
  // A later tenant of the same name would be let in.
  fail(Code::kRefused, "the partition {} still serves tenant {}; remove that from its serving.tenants first",
       found->name, tenant);
}

}  // namespace

// The whole change is committed before any of it is made, so that a crash leaves the next daemon to make the rest.
model::Applied Control::apply(model::Manifests manifests, bool dry_run, model::AuditRecord record, const Vet& vet) {
  Survey survey = divider_.survey();
  const std::lock_guard admitting(admitting_);
  tidy_instances(survey);
  refresh(survey);
  Lender::Earmark earmark;
  policy::ApplyPlan plan = reconciler_.call([&] {
    require_running();
    Roster& roster = reconciler_.roster();
    std::set<std::string> named;
    for (const model::Partition& partition : manifests.partitions) named.insert(partition.name);
    reconciler_.tend_all();
    const std::vector<model::Partition> existing = roster.records(
        [&](const model::Partition& partition) { return partition.spec.serving || named.contains(partition.name); });
    if (vet)
      vet(
          manifests, roster.tenants(), [&](const std::string& name) { return roster.record(name); }, existing);
    for (model::Partition& partition : manifests.partitions) {
      if (partition.account.empty()) partition.account = machine_.account().name;
    }
    require_confinement(manifests);
    policy::ApplyPlan planned = policy::plan_apply(manifests, existing, books(survey.cards, ""));
    if (!dry_run) earmark = reconciler_.earmark(planned.resized);
    return planned;
  });
  const bool simulated = machine_.driver().simulate.has_value();
  if (dry_run) return {plan.changes, true, simulated};

  for (model::Partition& partition : plan.created) stamp(partition);
  store::Batch batch{.tenants = plan.tenants, .added = plan.created, .updated = plan.resized};
  for (const auto* changed : {&plan.requeued, &plan.retired})
    batch.updated.insert(batch.updated.end(), changed->begin(), changed->end());
  record.detail = summarise(plan.changes);
  driver_limits().raise_for(plan.resized, [&] {
    open_to_users(plan.tenants);
    store_.write(std::move(batch), std::move(record)).get();
  });
  reconciler_.call([&] { return reconciler_.enact(plan); }).get();
  for (const auto* untried : {&plan.created, &plan.requeued}) {
    for (const model::Partition& partition : *untried) setbacks_.erase(partition.name);
  }
  serve_queue(survey);

  reconciler_.call([&] {
    for (model::Change& change : plan.changes) {
      if (change.kind == "Partition") policy::describe_outcome(report(change.name), change);
    }
  });
  return {plan.changes, false, simulated};
}

void Control::open_to_users(const std::vector<model::Tenant>& tenants) {
  if (std::ranges::any_of(tenants, [](const model::Tenant& tenant) { return !tenant.users.empty(); }))
    machine_.state().open_to_accounts();
}

// A partition that is no longer declared has nobody to keep it, so whichever daemon finds it next ends it.
void Control::undeclare(const std::string& name, const std::optional<std::string>& uid, const Guard& guard) {
  model::Partition found = reconciler_.call([&] {
    require_running();
    return record(name, guard);
  });
  if (!found.status.lifetime.declared || uid.value_or(found.uid) != found.uid) return;
  found.status.lifetime.declared = false;
  store_.write({.updated = {found}}).get();
}

void Control::remove_tenant(const std::string& name, model::AuditRecord record, const TenantGuard& guard) {
  const std::lock_guard admitting(admitting_);
  reconciler_.call([&] {
    require_running();
    const std::vector<model::Tenant> tenants = reconciler_.roster().tenants();
    const auto tenant = std::ranges::find(tenants, name, &model::Tenant::name);
    if (tenant == tenants.end()) fail(Code::kNotFound, "there is no tenant {}; see `tranche get tenants`", quote(name));
    if (guard) guard(*tenant);
    if (tenant->source != model::Source::kManifest) {
      fail(Code::kRefused, "tenant {} {}", name,
           tenant->source == model::Source::kConfig ? "comes from the daemon's configuration; remove it there"
                                                    : "always exists");
    }
    if (name != model::kDefaultTenant) require_unused(name, reconciler_.roster());
  });
  store_.write({.erased_tenants = {name}}, std::move(record)).get();
  reconciler_.call([&] { return reconciler_.forget_tenant(name); }).get();
}

}  // namespace tranche::control
