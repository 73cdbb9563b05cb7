#include "api/vetting.h"

#include <algorithm>

#include "api/accounts.h"
#include "api/serving_rules.h"
#include "model/codec.h"

namespace tranche::api {
namespace {

using model::Partition;
using model::Tenant;
using Tenants = std::map<std::string, const Tenant*>;

Tenants tenants_after(const model::Manifests& manifests, const std::vector<Tenant>& tenants) {
  Tenants after;
  for (const auto* list : {&tenants, &manifests.tenants}) {
    for (const Tenant& tenant : *list) after[tenant.name] = &tenant;
  }
  return after;
}

// One that would change nothing passes, so that the same file can be applied twice.
template <typename Object>
void require_version(const model::Manifests& manifests, const char* kind, const Object& old, const Object& wanted,
                     const std::string& version) {
  const auto expected = manifests.versions.find({kind, old.name});
  if (expected == manifests.versions.end() || expected->second == version || differences(old, wanted).empty()) return;
  fail(Code::kRefused,
       "{} {} has changed since it was read, and is now at version {}; get it again and repeat the edit, or drop "
       "status.resourceVersion to overwrite it",
       lower(kind), old.name, version);
}

}  // namespace

Vetting::Vetting(const Caller& caller, const Doorkeeper& doorkeeper, const model::Manifests& manifests,
                 const std::vector<Tenant>& tenants)
    : caller_(caller), doorkeeper_(doorkeeper) {
  Tenants after = tenants_after(manifests, tenants);
  for (const Partition& partition : manifests.partitions) {
    const std::optional<std::string>& named = partition.spec.account;
    // No other caller gets to ask the directory service about names of its choosing.
    if (named && caller.peer_admin()) look_up(*named);
    if (named && !caller.peer_admin() && caller.account && !own_) own_ = find_account(*caller.account);
    const Tenant* tenant = after[partition.tenant];
    if (named || tenant == nullptr || (caller.account && !caller.admin)) continue;
    if (const auto user = first_named_user(*tenant)) look_up(*user);
  }
}

void Vetting::look_up(const std::string& spelling) {
  if (accounts_.contains(spelling)) return;
  try {
    accounts_.emplace(spelling, canonical_account(spelling));
  } catch (const Error& error) {
    accounts_.emplace(spelling, error);
  }
}

std::string Vetting::account_spelled(const std::string& spelling) const {
  const auto found = accounts_.find(spelling);
  if (found == accounts_.end()) fail(Code::kRefused, "a tenant's users have just changed; apply again");
  if (const auto* error = std::get_if<Error>(&found->second)) throw Error(*error);
  return std::get<std::string>(found->second);
}

void Vetting::operator()(model::Manifests& manifests, const std::vector<Tenant>& tenants, const Find& find,
                         const std::vector<Partition>& existing) const {
  for (const Tenant& wanted : manifests.tenants) vet_tenant(wanted, tenants, manifests);
  require_servable(doorkeeper_.daemon(), manifests.tenants);

  Tenants after = tenants_after(manifests, tenants);
  const bool shared = std::ranges::any_of(after, [](const auto& entry) { return !entry.second->users.empty(); });
  const model::OffersByModel offered = offers_by_model(existing);
  for (Partition& wanted : manifests.partitions) {
    const Partition* old = find(wanted.name);
    if (old != nullptr && !caller_.sees(old->tenant)) {
      fail(Code::kRefused, "the name {} is taken by another tenant; choose another", wanted.name);
    }
    wanted.account = choose_account(wanted, old, after[wanted.tenant]);
    require_servable(doorkeeper_.daemon(), wanted.account);
    vet_engine(wanted, old, shared);
    if (!caller_.peer_admin() && wanted.spec.pod != (old != nullptr ? old->spec.pod : std::nullopt)) {
      fail(Code::kForbidden,
           "only an admin on the daemon's Unix socket may set the pod of {}, which opens it to every account",
           wanted.name);
    }
    vet_reach(caller_, wanted, old, doorkeeper_.root());
    vet_offers(caller_, wanted, old, offered);
    // Last, since whether anything differs can depend on an engine's environment.
    if (old != nullptr) require_version(manifests, "Partition", *old, wanted, old->resource_version());
  }
}

void Vetting::vet_tenant(const Tenant& wanted, const std::vector<Tenant>& tenants,
                         const model::Manifests& manifests) const {
  const auto old = std::ranges::find(tenants, wanted.name, &Tenant::name);
  const bool known = old != tenants.end() && caller_.sees(wanted.name);
  // A team's file may have its tenant in it, as it is.
  if (!caller_.admin && (!known || !differences(*old, wanted).empty())) {
    fail(Code::kForbidden, "only an admin may create or change tenant {}; remove it from the file", wanted.name);
  }
  if (known) require_version(manifests, "Tenant", *old, wanted, model::resource_version(*old));
}

std::string Vetting::choose_account(const Partition& wanted, const Partition* old, const Tenant* tenant) const {
  if (wanted.spec.account) return named_account(wanted, old);
  if (old != nullptr) return old->account;
  if (caller_.account && !caller_.admin) return *caller_.account;
  if (const auto user = tenant != nullptr ? first_named_user(*tenant) : std::nullopt) return account_spelled(*user);
  return caller_.account.value_or(doorkeeper_.daemon().name);
}

std::string Vetting::named_account(const Partition& wanted, const Partition* old) const {
  const std::string& named = *wanted.spec.account;
  if (caller_.peer_admin()) return account_spelled(named);
  if (old != nullptr && (named == old->account || named == old->spec.account)) return old->account;
  if (!own_ || !spells(named, *own_)) {
    fail(Code::kForbidden,
         "only an admin on the daemon's Unix socket may give {} an account other than the caller's own; remove "
         "spec.account",
         wanted.name);
  }
  if (old != nullptr && !caller_.speaks_for(old->account)) {
    fail(Code::kForbidden, "{} belongs to the account {}, and you cannot take it over; delete it first", old->name,
         old->account);
  }
  return *caller_.account;
}

void Vetting::vet_engine(const Partition& wanted, const Partition* old, bool shared) const {
  const std::optional<model::EngineSpec>& engine = wanted.spec.engine;
  const bool had_one = old != nullptr && old->spec.engine;
  if (!engine && !had_one) return;
  const bool owns = caller_.speaks_for(wanted.account);
  // To anyone else a right guess at a value must look like a wrong one, so any environment counts as a change.
  const bool comparable = owns || !engine || engine->env.empty();
  if (had_one && comparable && engine == old->spec.engine && wanted.account == old->account) return;

  if (!caller_.account) {
    fail(Code::kForbidden,
         "a token without an account cannot add, change or remove the engine of {}; use one from `tranche token "
         "create --account`, or `tranche resize` for its sizes",
         wanted.name);
  }
  if (!owns) {
    fail(Code::kForbidden,
         "only the account {}, or an admin on the daemon's Unix socket, may apply the engine of {}; {}", wanted.account,
         wanted.name, old != nullptr ? "use `tranche resize` for its sizes" : "set spec.account to your own");
  }
  if (!engine || wanted.account != doorkeeper_.root().name || (caller_.uid == 0 && !shared)) return;
  fail(Code::kForbidden,
       "the engine of {} would run as root, which only root may ask for, on the Unix socket of a daemon whose tenants "
       "have no users; {}",
       wanted.name, caller_.peer_admin() ? "set spec.account to another account" : "use a token of another account");
}

}  // namespace tranche::api
