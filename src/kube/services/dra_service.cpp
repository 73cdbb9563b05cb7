#include "kube/services/dra_service.h"

#include <algorithm>

#include "base/file.h"
#include "base/log.h"
#include "container/cdi_spec.h"
#include "kube/plan/claims.h"
#include "kube/services/messages.h"

namespace tranche::kube {
namespace {

using cluster::string_at;

constexpr Duration kTimeForRoom = 15s;  // of the kubelet's 45

const Lodging* lodging_for(const Json& result, const std::vector<Lodging>& lodgings) {
  const auto found = std::ranges::find_if(lodgings, [key = device_key(result)](const Lodging& one) {
    return std::ranges::count(one.allotment.devices, key) > 0;
  });
  return found != lodgings.end() ? &*found : nullptr;
}

void describe_devices(const Json& claim, const std::vector<Lodging>& lodgings, pb::Prepared::Outcome& outcome) {
  for (const Json* result : results_of(claim)) {
    pb::Prepared::Device& device = *outcome.add_devices();
    const std::string request = string_at(*result, {"request"});
    device.add_requests(request.substr(0, request.find('/')));
    device.set_pool(string_at(*result, {"pool"}));
    device.set_name(string_at(*result, {"device"}));
    device.set_share_id(string_at(*result, {"shareID"}));
    device.add_cdi_devices(container::device_name(lodging_for(*result, lodgings)->partition.name));
  }
}

std::string plugin_info(const std::string& /*request*/) {
  pb::PluginInfo info;  // with no endpoint, the kubelet calls the plugin on the same socket
  info.set_type("DRAPlugin");
  info.set_name(cluster::kDriverName);
  info.add_versions("v1.DRAPlugin");
  return info.SerializeAsString();
}

}  // namespace

std::optional<model::Check> DraService::sync(bool wanted) {
  const std::string socket = text("{}/tranche-reg.sock", kPluginRegistry);
  if (!wanted || !exists(socket)) server_.reset();
  if (!wanted) return std::nullopt;
  if (!server_) {
    listen(socket);
    wait_until(2s, [&] { return refusal_.get().empty(); });
  }
  const std::string why = refusal_.get();
  return model::Check{"kubelet, for DRA", why.empty() ? model::Verdict::kOk : model::Verdict::kFailed,
                      why.empty() ? text("registered as {}", cluster::kDriverName) : why};
}

void DraService::listen(const std::string& socket) {
  refusal_.set("it has not called; check the chart's host.kubeletDirectory");
  const auto hear = [this](const std::string& request) {
    const auto status = parsed<pb::RegistrationStatus>(request);
    refusal_.set(status.registered() ? "" : "it refuses: " + status.error());
    return std::string();
  };
  const std::string registry = "/pluginregistration.Registration/", dra = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/";
  const RpcServer::Methods methods{
      {registry + "GetInfo", RpcServer::unary(plugin_info)},
      {registry + "NotifyRegistrationStatus", RpcServer::unary(hear)},
      {dra + "NodePrepareResources", RpcServer::unary(std::bind_front(&DraService::prepare_all, this))},
      {dra + "NodeUnprepareResources", RpcServer::unary(std::bind_front(&DraService::unprepare_all, this))}};
  server_.emplace(socket, methods);
}

std::string DraService::prepare_all(const std::string& request) {
  const auto claims = parsed<pb::Claims>(request);
  pb::Prepared reply;
  for (const auto& named : claims.claims()) {
    const Clock::time_point began = Clock::now();
    pb::Prepared::Entry& entry = *reply.add_claims();
    entry.set_uid(named.uid());
    try {
      const Json claim = context_.api.get(claim_path(named.space(), named.name()));
      if (cluster::uid_of(claim) != named.uid()) fail(Code::kStale, "it has been deleted, and another has its name");
      describe_devices(claim, prepare(claim), *entry.mutable_outcome());
      log_line(
          text("prepared the claim {}/{} in {:.1f} ms", named.space(), named.name(), (Clock::now() - began) / 1.0ms));
    } catch (const std::exception& error) {
      log_line(text("cannot prepare the claim {}/{}: {}", named.space(), named.name(), error.what()));
      entry.mutable_outcome()->set_error(error.what());
    }
  }
  return reply.SerializeAsString();
}

std::vector<Lodging> DraService::prepare(const Json& claim) {
  const std::vector<const Json*> results = results_of(claim);
  if (results.empty()) fail(Code::kStale, "it is not allocated");
  // What is there may have running containers, and stays even if the settings have changed since.
  std::vector<Lodging> kept = keep_present(claim);
  if (std::ranges::all_of(results, [&](const Json* result) { return lodging_for(*result, kept) != nullptr; })) {
    for (const Lodging& lodging : kept) context_.lodgings.require_ready(lodging);
    return kept;
  }

  const std::vector<Json> pods = pods_of(claim);
  for (const Json& pod : pods) require_one_claim_each(claim, pod);
  std::vector<std::string> warnings;
  std::vector<Lodging> wanted = lodge_claim(claim, pods, context_.offers(), warnings);
  std::vector<Lodging> missing = wanted;
  for (const Lodging& lodging : kept) {
    const auto is_it = [&](const Lodging& one) {
      return one.partition.name == lodging.partition.name && one.allotment.devices == lodging.allotment.devices;
    };
    if (std::erase_if(missing, is_it) == 0) context_.lodgings.release(lodging);
  }
  context_.provide(missing, pods.front(), warnings, kTimeForRoom);
  return wanted;
}

// Releases the claim's partitions that are of an earlier allocation or are stopping, and gives those that run. One that
// waits for room is another call's, and providing it again waits too.
std::vector<Lodging> DraService::keep_present(const Json& claim) {
  std::vector<Lodging> kept;
  for (Lodging& lodging : lodgings_of(cluster::uid_of(claim))) {
    const model::State state = lodging.partition.status.state;
    const std::vector<std::string>& devices = lodging.allotment.devices;
    if (state == model::State::kStopping || present_keys(claim, devices) != devices) {
      context_.lodgings.release(lodging);
    } else if (state != model::State::kPending) {
      kept.push_back(std::move(lodging));
    }
  }
  return kept;
}

std::vector<Json> DraService::pods_of(const Json& claim) const {
  std::vector<Json> pods;
  for (const Json& user : cluster::at(claim, {"status", "reservedFor"})) {
    auto pod = context_.pod(cluster::namespace_of(claim), string_at(user, {"name"}), string_at(user, {"uid"}));
    if (pod && !has_ended(*pod)) pods.push_back(std::move(*pod));
  }
  // It may be reserved for a group of pods.
  for (const auto& [uid, pod] :
       pods.empty() ? context_.pods.objects().value_or(cluster::Objects{}) : cluster::Objects{}) {
    if (!has_ended(*pod) && uses_claim(*pod, cluster::namespace_of(claim), cluster::name_of(claim)))
      pods.push_back(*pod);
  }
  if (pods.empty()) fail(Code::kStale, "it is reserved for no pod");
  return pods;
}

// Otherwise the runtime would mount one partition over the other, and say nothing.
void DraService::require_one_claim_each(const Json& claim, const Json& pod) const {
  const std::vector<ClaimUse> uses = claim_uses(pod);
  for (const ClaimUse& own : uses) {
    if (own.claim == cluster::name_of(claim) && own.has_replicas)
      fail(Code::kRefused, "the container {} also asks for GPUs in its limits, and can be in only one partition",
           own.container);
    for (const ClaimUse& other : uses) {
      if (own.claim != cluster::name_of(claim) || other.container != own.container || other.claim == own.claim ||
          other.claim.empty() ||
          results_of(context_.api.get(claim_path(cluster::namespace_of(claim), other.claim))).empty()) {
        continue;
      }
      fail(Code::kRefused,
           "the container {} has two claims on GPUs, and can be in only one partition; put both "
           "requests into one claim",
           own.container);
    }
  }
}

std::vector<Lodging> DraService::lodgings_of(const std::string& claim_uid) const {
  std::vector<Lodging> lodgings = context_.lodgings.all();
  std::erase_if(lodgings, [&](const Lodging& lodging) { return lodging.allotment.claim_uid != claim_uid; });
  return lodgings;
}

std::string DraService::unprepare_all(const std::string& request) {
  const auto claims = parsed<pb::Claims>(request);
  pb::Unprepared reply;
  for (const auto& named : claims.claims()) {
    pb::Unprepared::Entry& entry = *reply.add_claims();
    entry.set_uid(named.uid());
    pb::Unprepared::Outcome& outcome = *entry.mutable_outcome();
    try {
      if (named.uid().empty()) fail(Code::kInvalid, "the claim has no uid");
      // A kubelet that loses count of a claim's pods calls while one still runs. The sweep releases it after that one.
      if (is_needed(context_.pods.objects().value_or(cluster::Objects{}), named.space(), named.name())) continue;
      for (const Lodging& lodging : lodgings_of(named.uid())) context_.lodgings.release(lodging);
    } catch (const Error& error) {
      outcome.set_error(error.what());
    }
  }
  return reply.SerializeAsString();
}

}  // namespace tranche::kube
