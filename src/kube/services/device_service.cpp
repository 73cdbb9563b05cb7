#include "kube/services/device_service.h"

#include <algorithm>

#include "base/file.h"
#include "container/cdi_spec.h"
#include "kube/services/inquiries.h"
#include "kube/services/messages.h"

namespace tranche::kube {
namespace {

constexpr Duration kTimeToLodge = 10s;  // of the kubelet's 30

pb::PluginOptions plugin_options() {
  pb::PluginOptions options;
  options.set_pre_start(true);
  options.set_has_preferences(true);
  return options;
}

ReplicaIds ids_in(const auto& field) { return {field.begin(), field.end()}; }

std::string prefer(const std::string& request, const std::vector<Offer>& offers) {
  const auto choices = parsed<pb::Choices>(request);
  pb::IdsOfContainers reply;
  for (const auto& choice : choices.containers()) {
    pb::Ids& preferred = *reply.add_containers();
    for (const std::string& id :
         prefer_replicas(ids_in(choice.available()), ids_in(choice.required()), choice.count(), offers))
      preferred.add_ids(id);
  }
  return reply.SerializeAsString();
}

std::string list_replicas(const std::vector<Offer>& offers, const std::string& resource) {
  pb::DeviceList list;
  for (const Offer& offer : offers) {
    for (unsigned number = 0; offer.resource == resource && number < offer.replicas(); ++number) {
      pb::DeviceList::Device& device = *list.add_devices();
      device.set_id(replica_id(offer, number));
      device.set_health(offer.healthy ? "Healthy" : "Unhealthy");
    }
  }
  return list.SerializeAsString();
}

// The pod that has the replicas, and its container's name. `known` is a lodging that has them now, which lets a
// container restart while the API server is away.
std::pair<Json, std::string> owner_of_replicas(Context& context, const ReplicaIds& ids,
                                               const std::optional<Lodging>& known) {
  const std::optional<Holder> holder = holder_of(ids);
  if (!holder) {
    const auto early = early_holder_of(ids);
    const cluster::Objects pods = context.pods.objects().value_or(cluster::Objects{});
    if (!early || !pods.contains(early->first))
      fail(Code::kUnavailable, "the kubelet does not say yet whose replicas these are");
    return {*pods.at(early->first), early->second};
  }
  try {
    return {context.api.get(cluster::pod_path(holder->space, holder->pod)), holder->container};
  } catch (const Error& error) {
    const bool is_same =
        known && known->partition.tenant == holder->space && known->partition.spec.pod->name == holder->pod;
    if (!is_same || error.code() == Code::kNotFound) throw;
    return {{{"metadata", {{"uid", known->allotment.pod_uid}}}}, holder->container};
  }
}

}  // namespace

model::Check DeviceService::sync() {
  listing_.set(list_replicas(context_.offers(), resource_));
  const std::string name = "kubelet, for " + resource_;
  const std::string socket = text("tranche-{}.sock", model::name_from(resource_.substr(resource_.find('/'))));
  try {
    // A kubelet that starts removes every plugin's socket.
    if (std::exchange(displaced_, false) || !server_ || !exists(text("{}/{}", kDevicePlugins, socket)))
      listen(text("{}/{}", kDevicePlugins, socket));
    if (watchers_ == 0) {
      pb::Registration registration;
      registration.set_version("v1beta1");
      registration.set_socket(socket);
      registration.set_resource(resource_);
      *registration.mutable_options() = plugin_options();
      call_rpc(text("{}/kubelet.sock", kDevicePlugins), "/v1beta1.Registration/Register",
               registration.SerializeAsString());
      if (!wait_until(5s, [&] { return watchers_ > 0; })) fail(Code::kUnavailable, "it does not ask for the devices");
    }
    return {name, model::Verdict::kOk, "registered"};
  } catch (const Error& error) {
    return {name, model::Verdict::kFailed, error.what()};
  }
}

void DeviceService::listen(const std::string& socket) {
  const std::string service = "/v1beta1.DevicePlugin/";
  server_.emplace(
      socket, RpcServer::Methods{
                  {service + "GetDevicePluginOptions",
                   RpcServer::unary([](const std::string&) { return plugin_options().SerializeAsString(); })},
                  {service + "ListAndWatch",
                   [this](const std::string&, RpcServer::Replies& replies) { stream_devices(replies); }},
                  {service + "GetPreferredAllocation",
                   RpcServer::unary([this](const std::string& request) { return prefer(request, context_.offers()); })},
                  {service + "Allocate", RpcServer::unary(std::bind_front(&DeviceService::allocate, this))},
                  {service + "PreStartContainer", RpcServer::unary(std::bind_front(&DeviceService::pre_start, this))}});
}

void DeviceService::stream_devices(RpcServer::Replies& replies) {
  ++watchers_;
  for (std::optional<std::string> sent; !replies.cancelled(); std::this_thread::sleep_for(200ms)) {
    const std::string listing = listing_.get();
    if (sent == listing) continue;
    sent = listing;
    replies.send(listing);
  }
  --watchers_;
}

std::string DeviceService::allocate(const std::string& request) const {
  const auto wanted = parsed<pb::IdsOfContainers>(request);
  const std::vector<Offer> offers = context_.offers();
  pb::Allocations reply;
  for (const pb::Ids& container : wanted.containers()) {
    const ReplicaIds ids = ids_in(container.ids());
    std::vector<std::string> unused;
    lodge_replicas(ids, {}, "", offers, unused);  // so that what could never start fails now
    reply.add_containers()->add_cdi_devices()->set_name(container::device_name(partition_of_replicas(ids)));
  }
  return reply.SerializeAsString();
}

std::string DeviceService::pre_start(const std::string& request) {
  const ReplicaIds ids = ids_in(parsed<pb::Ids>(request).ids());
  const std::optional<Lodging> known = context_.lodgings.find(partition_of_replicas(ids));
  const auto [pod, container] = owner_of_replicas(context_, ids, known);
  if (known && known->allotment.pod_uid == cluster::uid_of(pod)) {
    context_.lodgings.require_ready(*known);
    return {};
  }
  // The kubelet releases nothing. It gives a replica away once its pod, or its init container, has ended.
  for (const Lodging& earlier : context_.lodgings.all()) {
    const ReplicaIds& held = earlier.allotment.devices;
    if (std::ranges::find_first_of(held, ids) != held.end()) context_.lodgings.release(earlier);
  }
  std::vector<std::string> warnings;
  const Lodging lodging = lodge_replicas(ids, pod, container, context_.offers(), warnings);
  context_.provide({lodging}, pod, warnings, kTimeToLodge);
  return {};
}

}  // namespace tranche::kube
