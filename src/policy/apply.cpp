#include "policy/apply.h"

#include <algorithm>
#include <list>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "policy/queue.h"
#include "policy/serving.h"

namespace tranche::policy {
namespace {

using model::Action;
using model::Partition;
using model::State;

Action action_for(bool exists, const std::vector<std::string>& differences) {
  if (!exists) return Action::kCreated;
  return differences.empty() ? Action::kUnchanged : Action::kChanged;
}

void plan_tenant(model::Tenant wanted, Books& books, ApplyPlan& plan) {
  const auto found = std::ranges::find(books.tenants, wanted.name, &model::Tenant::name);
  const bool exists = found != books.tenants.end();
  const std::vector<std::string> lines = exists ? differences(*found, wanted) : std::vector<std::string>{};
  plan.changes.push_back({"Tenant", wanted.name, action_for(exists, lines), lines});
  if (exists && lines.empty()) return;
  if (exists && found->source == model::Source::kConfig) {
    fail(Code::kRefused,
         "tenant \"{}\" comes from the daemon's configuration; change it there, or remove it from there", wanted.name);
  }
  wanted.source = model::Source::kManifest;
  wanted.usage = exists ? found->usage : model::Usage{};
  (exists ? *found : books.tenants.emplace_back()) = wanted;
  plan.tenants.push_back(wanted);
}

void require_applicable(const Partition& old) {
  if (const auto& successor = old.status.lifetime.successor) {
    fail(Code::kRefused, "partition \"{}\" is being replaced by \"{}\"; leave it out", old.name, *successor);
  }
  if (!old.status.lifetime.declared) {
    fail(Code::kRefused, "partition \"{}\" belongs to a `tranche run`; end that, or choose another name", old.name);
  }
  if (old.status.state == State::kStopping) {
    fail(Code::kRefused, "partition \"{}\" is stopping; apply again when it has gone", old.name);
  }
}

using Pair = std::pair<const Partition*, const Partition*>;  // as it is, and as it is wanted

model::PartitionPatch patch_for(const model::PartitionSpec& spec) {
  return {spec.requested_compute(), spec.compute_limit, spec.memory_request, spec.memory_limit};
}

void require_changeable(Partition old, const Partition& wanted) {
  old.spec = patch_for(wanted.spec).applied_to(old.spec);
  old.spec.engine = wanted.spec.engine;
  old.spec.serving = wanted.spec.serving;
  old.spec.suspend_after = wanted.spec.suspend_after;
  old.spec.rightsize = wanted.spec.rightsize;
  if (auto& pod = old.spec.pod; pod && wanted.spec.pod) {
    pod->name = wanted.spec.pod->name;
    pod->container = wanted.spec.pod->container;
    pod->memo = wanted.spec.pod->memo;
  }
  if (const std::vector<std::string> fixed = differences(old, wanted); !fixed.empty()) {
    fail(Code::kRefused,
         "only the memory, compute, engine, serving, suspendAfter and rightsize of partition {} can change, and not "
         "its {}; delete it first",
         old.name, fixed.front());
  }
}

Partition resized(const Partition& old, const Partition& wanted, Books& books) {
  Partition changed = admit_resize(old, patch_for(wanted.spec), books.snapshot(old.tenant));
  changed.spec.engine = wanted.spec.engine;
  changed.spec.serving = wanted.spec.serving;
  changed.spec.suspend_after = wanted.spec.suspend_after;
  changed.spec.rightsize = wanted.spec.rightsize;
  changed.spec.pod = wanted.spec.pod;
  changed.spec.account = wanted.spec.account;
  ++changed.generation;
  return changed;
}

Partition newcomer(Partition wanted) {
  wanted.status = {.state = State::kPending, .lifetime = {.declared = true}};
  return wanted;
}

bool is_worth_keeping_meanwhile(const Partition& old, const Partition& wanted) {
  return wanted.spec.engine && !runs_alike(wanted.spec.engine, old.spec.engine) && old.status.engine &&
         old.status.engine->ready;
}

// One resize may need the room that another gives up, so they are tried until no more succeed.
void plan_resizes(std::vector<Pair> left, Books& books, ApplyPlan& plan) {
  // Compute is given up first, or two that trade memory for compute would each wait for the other.
  std::list<Partition> halfway;
  for (auto& [old, wanted] : left) {
    if (wanted->spec.requested_compute() >= old->spec.requested_compute()) continue;
    halfway.emplace_back(*old).spec.compute_request = wanted->spec.requested_compute();
    books.amend(*std::exchange(old, &halfway.back()), halfway.back());
  }
  while (!left.empty()) {
    std::exception_ptr refusal;
    const auto succeeded = std::erase_if(left, [&](const auto& pair) {
      try {
        plan.resized.push_back(resized(*pair.first, *pair.second, books));
        books.amend(*pair.first, plan.resized.back());
        return true;
      } catch (const Error&) {
        if (!refusal) refusal = std::current_exception();
        return false;
      }
    });
    if (succeeded == 0) std::rethrow_exception(refusal);
  }
}

// The queue as it will be.
std::vector<Partition> queue_after(const std::vector<Partition>& existing, const ApplyPlan& plan) {
  std::vector<Partition> queue;
  for (const Partition& old : existing) {
    const auto changed = std::ranges::find(plan.requeued, old.name, &Partition::name);
    if (old.status.state == State::kPending) queue.push_back(changed != plan.requeued.end() ? *changed : old);
  }
  queue.insert(queue.end(), plan.created.begin(), plan.created.end());
  if (!plan.created.empty() && queue.size() > kLongestQueue) {
    fail(Code::kRefused, "more than {} partitions would be waiting; apply fewer at a time", kLongestQueue);
  }
  return queue;
}

// Takes out of `changes` those whose successors the queue would admit at once, and returns the successors.
std::vector<Partition> plan_successors(std::vector<Pair>& changes, std::vector<Partition> queue, const Books& books,
                                       ApplyPlan& plan) {
  std::size_t next = queue.size();
  const auto worthwhile = [](const Pair& pair) { return is_worth_keeping_meanwhile(*pair.first, *pair.second); };
  for (const Pair& pair : changes) {
    if (worthwhile(pair)) queue.push_back(newcomer(*pair.second));
  }
  if (next == queue.size()) return {};
  queue = serve_queue(std::move(queue), books).partitions;

  std::vector<Partition> successors;
  for (const Pair& pair : std::exchange(changes, {})) {
    if (!worthwhile(pair) || queue[next++].status.state == State::kPending) {
      changes.push_back(pair);
      continue;
    }
    Partition& old = plan.retired.emplace_back(*pair.first);
    old.status.lifetime = {.successor = old.name};
    old.name = text("{}-old-{}", model::name_from(old.name), old.uid.substr(0, 8));
    successors.push_back(newcomer(*pair.second));
  }
  return successors;
}

// Declared partitions stay, so those that wait must fit their tenant's quota together with those that run.
void check_quotas(const std::vector<Partition>& queue, const ApplyPlan& plan, Books before, Books books) {
  const auto has_grown = [&](const std::string& name) {
    const model::Usage& was = before.tenant(name).usage;
    const model::Usage& is = books.tenant(name).usage;
    return is.memory_bytes > was.memory_bytes || is.compute > was.compute;
  };
  std::map<std::string, bool> grown;
  for (const Partition& partition : plan.resized) grown[partition.tenant] = has_grown(partition.tenant);
  const auto is_new = [&](const Partition& partition) {
    return std::ranges::count(plan.requeued, partition.name, &Partition::name) > 0 || partition.uid.empty();
  };
  for (const bool checked : {false, true}) {
    for (Partition partition : queue) {
      if (!partition.status.lifetime.declared || is_new(partition) != checked) continue;
      try {
        partition.status = books.require_quota(partition);
        count(books.tenant(partition.tenant).usage, partition);
      } catch (const Error&) {
        if (checked || grown[partition.tenant]) throw;
      }
    }
  }
}

ApplyPlan draft(const model::Manifests& manifests, const std::vector<Partition>& existing, Books books, bool overlap) {
  ApplyPlan plan;
  for (const model::Tenant& tenant : manifests.tenants) plan_tenant(tenant, books, plan);

  std::map<std::string, const Partition*> by_name;
  for (const Partition& old : existing) by_name[old.name] = &old;
  std::vector<Pair> resizes;
  for (const Partition& wanted : manifests.partitions) {
    const Partition* old = by_name[wanted.name];
    if (old != nullptr) require_applicable(*old);
    const std::vector<std::string> lines = old != nullptr ? differences(*old, wanted) : std::vector<std::string>{};
    plan.changes.push_back({"Partition", wanted.name, action_for(old != nullptr, lines), lines});
    if (old == nullptr) {
      plan.created.push_back(newcomer(wanted));
    } else if (!lines.empty() && old->status.state == State::kPending) {
      plan.requeued.push_back(
          {wanted.name, wanted.tenant, old->uid, wanted.spec, old->status, wanted.account, old->generation + 1});
    } else if (!lines.empty()) {
      require_changeable(*old, wanted);
      resizes.emplace_back(old, &wanted);
    }
  }
  const std::vector<Partition> successors =
      overlap ? plan_successors(resizes, queue_after(existing, plan), books, plan) : std::vector<Partition>{};
  Books before = books;
  plan_resizes(std::move(resizes), books, plan);

  std::vector<Partition> queue = queue_after(existing, plan);
  check_quotas(queue, plan, std::move(before), books);
  for (auto* list : {&queue, &plan.created}) list->insert(list->end(), successors.begin(), successors.end());
  queue = serve_queue(std::move(queue), std::move(books)).partitions;
  for (const Partition& served : queue) by_name[served.name] = &served;
  for (model::Change& change : plan.changes) {
    if (change.kind == "Partition") describe_outcome(*by_name.at(change.name), change);
  }
  return plan;
}

void warn_of_sleep(const model::Manifests& manifests, const Books& books, ApplyPlan& plan) {
  // The partitions come last among the changes, in their own order.
  auto change = plan.changes.end() - static_cast<std::ptrdiff_t>(manifests.partitions.size());
  for (const Partition& wanted : manifests.partitions) {
    for (const Card& card : books.cards) {
      const bool may_be_its =
          change->gpus.empty() ? card.gpu.obstacle.empty() : std::ranges::count(change->gpus, card.gpu.index) > 0;
      const auto warning = may_be_its ? sleep_warning(wanted.spec, card.gpu) : std::nullopt;
      if (!warning) continue;
      change->warnings.push_back(text("partition {}: {}", wanted.name, *warning));
      break;
    }
    ++change;
  }
}

}  // namespace

void describe_outcome(const Partition& partition, model::Change& change) {
  const model::PartitionStatus& status = partition.status;
  change.state = status.state == State::kStarting && !partition.spec.engine ? State::kRunning : status.state;
  change.reason = status.reason;
  change.gpus.clear();
  for (const model::Placement& placement : status.gpus) change.gpus.push_back(placement.index);
}

ApplyPlan plan_apply(const model::Manifests& manifests, const std::vector<Partition>& existing, const Books& books) {
  check_access_lists(manifests, existing, books.tenants);
  // A successor whose room goes to a resize would wait for its predecessor, and that for it.
  std::set<std::string> succeeded;
  const auto is_stranded = [&](const model::Change& change) {
    return change.state == State::kPending && succeeded.contains(change.name);
  };
  ApplyPlan plan = draft(manifests, existing, books, true);
  for (const Partition& retired : plan.retired) succeeded.insert(retired.status.lifetime.successor.value());
  if (std::ranges::any_of(plan.changes, is_stranded)) plan = draft(manifests, existing, books, false);
  plan_serving(manifests, existing, plan);
  warn_of_sleep(manifests, books, plan);
  return plan;
}

}  // namespace tranche::policy
