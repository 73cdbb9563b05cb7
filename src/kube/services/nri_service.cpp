#include "kube/services/nri_service.h"

#include <algorithm>

#include "base/socket.h"
#include "kube/services/inquiries.h"
#include "kube/services/messages.h"
#include "kube/services/nri_link.h"
#include "wire/directory.h"

namespace tranche::kube {
namespace {

using cluster::at;
using cluster::string_at;

constexpr int kOnCreateContainer = 1 << 3;
constexpr int kStopped = 4;
// After 2 s, a runtime drops the plugin and starts the container as it is.
constexpr Duration kTimeToAnswer = 1500ms, kTimeToMakeRoom = 1s;

Json as_object(const pb::NriPod& pod) {
  Json metadata{{"name", pod.name()}, {"namespace", pod.space()}, {"uid", pod.uid()}};
  for (const pb::Pair& entry : pod.annotations()) metadata["annotations"][entry.key()] = entry.value();
  return {{"metadata", std::move(metadata)}};
}

bool is_in_a_partition(const pb::NriContainer& container) {
  return std::ranges::any_of(container.mounts(),
                             [](const auto& mount) { return mount.destination() == wire::kContainerDirectory; });
}

// Here, or by the GPU Fractioning Operator, which had the node before.
bool is_capped(const pb::NriContainer& container) {
  return is_in_a_partition(container) || std::ranges::any_of(container.environment(), [](const std::string& entry) {
           return entry.starts_with("NVIDIA_GPU_MEMORY_LIMIT");
         });
}

void add_variable(pb::NriAdjustment& adjustment, const std::string& name, const std::string& value) {
  pb::Pair& entry = *adjustment.add_environment();
  entry.set_key(name);
  entry.set_value(value);
}

// The edits of its CDI device, since containerd 1.7 takes no such device from a plugin.
pb::NriAdjustment adjustment_for(const Lodging& lodging) {
  const Json spec = Json::parse(required_file(cdi_file_of(lodging)));
  const Json& edits = spec.at("devices").at(0).at("containerEdits");
  pb::NriAdjustment adjustment;
  for (const Json& entry : at(edits, {"env"})) {
    const auto& line = entry.get_ref<const std::string&>();
    add_variable(adjustment, line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
  }
  add_variable(adjustment, "NVIDIA_GPU_MEMORY_REQUEST", std::to_string(lodging.allotment.request_bytes / kMiB));
  add_variable(adjustment, "NVIDIA_GPU_MEMORY_LIMIT", std::to_string(lodging.allotment.limit_bytes / kMiB));
  for (const Json& entry : at(edits, {"mounts"})) {
    pb::NriAdjustment::Mount& mount = *adjustment.add_mounts();
    mount.set_source(string_at(entry, {"hostPath"}));
    mount.set_destination(string_at(entry, {"containerPath"}));
    mount.set_type("bind");
    for (const Json& option : at(entry, {"options"})) mount.add_options(option.get<std::string>());
  }
  for (const Json& entry : at(edits, {"deviceNodes"})) {
    pb::NriAdjustment::Device& device = *adjustment.mutable_of_linux()->add_devices();
    device.set_path(string_at(entry, {"path"}));
    device.set_type("c");
    device.set_major_number(entry.at("major").get<std::int64_t>());
    device.set_minor_number(entry.at("minor").get<std::int64_t>());
    device.mutable_mode()->set_value(0666);
  }
  return adjustment;
}

}  // namespace

model::Check NriService::sync() {
  if (!std::exchange(started_, true)) {
    repeat_forever("nri", 1s, [this] { connect(); });
    wait_until(2s, [&] { return trouble_.get().empty(); });
  }
  const std::string why = trouble_.get();
  if (why.empty()) return {"NRI", model::Verdict::kOk, "the runtime asks the plugin about each container"};
  return {"NRI", model::Verdict::kFailed, why};
}

void NriService::connect() {
  census_ = {};
  try {
    Fd socket = connect_socket(context_.site.nri_socket);
    if (!socket) fail(Code::kUnavailable, "nobody listens on the chart's host.nriSocket; turn NRI on in the runtime");
    NriLink(std::move(socket)).serve("tranche", "50", std::bind_front(&NriService::answer, this));
  } catch (const Error& error) {
    trouble_.set(error.what());
    std::this_thread::sleep_for(500ms);
  }
}

std::string NriService::answer(const std::string& method, const std::string& request) {
  if (method == "CreateContainer") return create_container(request);
  if (method == "Synchronize") return take_census(request);
  if (method != "Configure") return {};
  pb::NriSubscription subscription;
  subscription.set_events(kOnCreateContainer);
  return subscription.SerializeAsString();
}

// A runtime starts containers without a plugin that is away, and NVIDIA's may then give them every card.
std::string NriService::take_census(const std::string& request) {
  const auto census = parsed<pb::NriCensus>(request);
  Census::Part part{.more = census.more()};
  for (const pb::NriPod& sandbox : census.pods()) part.pods[sandbox.id()] = as_object(sandbox);
  for (const pb::NriContainer& container : census.containers()) {
    if (container.state() != kStopped && !is_capped(container))
      part.uncapped.push_back({container.id(), container.pod_id(), container.name()});
  }
  for (const Census::Stray& stray : census_.take(std::move(part))) {
    context_.warn(stray.pod, "GpuFractionMissing",
                  text("stopping the container {}, which started while Tranche was away and so has no cap",
                       stray.container.name));
    // The runtime waits for this answer, and may be about to start it.
    stopper_.post([this, id = stray.container.id] { stop_container(context_.site.cri_socket, id); }, 1s);
  }
  if (!census.more()) trouble_.set("");
  pb::NriCensusReply reply;
  reply.set_more(census.more());
  return reply.SerializeAsString();
}

std::string NriService::create_container(const std::string& request) {
  const auto creation = parsed<pb::NriCreation>(request);
  const Json pod = as_object(creation.pod());
  const std::string& container = creation.container().name();
  if (!cluster::asks_for_fraction(pod, container)) return {};
  try {
    if (is_in_a_partition(creation.container()))
      fail(Code::kRefused, "it has a GPU by a claim or by its limits too, and can be in only one partition");
    std::future<Lodging> lodging = provider_.ask([this, pod, container] { return provide(pod, container); });
    if (lodging.wait_for(kTimeToAnswer) != std::future_status::ready)
      fail(Code::kUnavailable, "its partition is still being made, and the kubelet will try again");
    pb::NriCreationReply reply;
    *reply.mutable_adjustment() = adjustment_for(lodging.get());
    return reply.SerializeAsString();
  } catch (const Error& error) {
    context_.warn(pod, "GpuFractionRefused", text("the container {}: {}", container, error.what()));
    throw;
  }
}

Lodging NriService::provide(const Json& pod, const std::string& container) {
  if (const std::optional<Lodging> known = context_.lodgings.find(partition_of_fraction(pod, container))) {
    context_.lodgings.require_ready(*known);
    return *known;
  }
  Lodging lodging = lodge_fraction(pod, container, context_.offers());
  context_.provide({lodging}, pod, {}, kTimeToMakeRoom);
  return lodging;
}

}  // namespace tranche::kube
