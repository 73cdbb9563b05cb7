// The routes for one partition at a time.
#include <unistd.h>

#include <algorithm>

#include "api/accounts.h"
#include "api/api.h"

namespace tranche::api {
namespace {

using Guard = control::Control::Guard;

http::Response shown(const Call& call, const model::Partition& partition, int status = 200) {
  return versioned(reply(call.view.of(partition), status), partition.resource_version());
}

void require_sight(const Call& call, const model::Partition& partition) {
  call.record.tenant = partition.tenant;
  call.caller.require_sight(partition);
}

Guard unchanged(const Call& call) {
  return [&call](const model::Partition& partition) {
    require_sight(call, partition);
    call.require_match(partition.resource_version());
  };
}

// A daemon that is not root's has partitions only of its own account, and lets root act as that.
bool is_roots_visit(const Call& call) { return call.caller.uid == 0 && geteuid() != 0; }

void require_own_account(const Call& call, const model::Partition& partition) {
  require_sight(call, partition);
  if (call.caller.account == partition.account || is_roots_visit(call)) return;
  fail(Code::kForbidden,
       "{0} is for processes of the account {1} and of no other, not even root, since one MPS server serves one "
       "account; become {1}, as with `sudo -u {1}`",
       partition.name, partition.account);
}

model::Partition read_run(const Call& call, const Account& daemon) {
  const auto manifest = model::Document::from_json(call.request.body, kBody);
  model::Partition wanted = model::read_manifest(manifest.root());
  call.record.partition = wanted.name;
  call.view.count_as_own(wanted.name);
  if (wanted.spec.engine) {
    manifest.root()["spec"]["engine"].reject("only a declared partition has an engine; use POST /apply");
  }
  if (wanted.spec.serving) {
    manifest.root()["spec"]["serving"].reject("only a declared partition serves; use POST /apply");
  }
  if (wanted.spec.pod) manifest.root()["spec"]["pod"].reject("only a declared partition is a pod's; use POST /apply");
  call.caller.choose_tenant(wanted);
  call.record.tenant = wanted.tenant;
  wanted.account = *call.caller.account;
  if (wanted.spec.account && !spells(*wanted.spec.account, {.uid = *call.caller.uid, .name = wanted.account})) {
    fail(Code::kForbidden, "{} is for the calling process, and so has its account; remove spec.account", wanted.name);
  }
  if (is_roots_visit(call)) wanted.account = daemon.name;
  require_servable(daemon, wanted.account);
  return wanted;
}

}  // namespace

void Api::add_partition_routes() {
  const auto list = [this](const Call& call) { return reply(call.view.of(control_.partitions())); };
  const auto get = [this](const Call& call) { return shown(call, control_.partition(call.name)); };

  const auto create = [this](const Call& call) {
    const model::Partition wanted = read_run(call, doorkeeper_.daemon());
    const auto how = call.flag("wait") ? &control::Control::create_or_wait : &control::Control::create;
    return shown(call, audited(call, [&] { return (control_.*how)(wanted, call.request.peer.pid); }), kCreated);
  };

  const auto resize = [this](const Call& call) {
    const auto patch = model::decode<model::PartitionPatch>(call.request.body, kBody);
    return shown(call, audited(call, [&] { return control_.resize(call.name, patch, unchanged(call)); }));
  };

  const auto moved_by = [this](auto move) {
    return [this, move](const Call& call) {
      const model::Partition partition = (control_.*move)(call.name, unchanged(call));
      call.record.partition_uid = partition.uid;
      audit_if_possible(call.record);
      return shown(call, partition);
    };
  };
  const auto suspend = moved_by(&control::Control::suspend);
  const auto resume = moved_by(&control::Control::resume);

  const auto remove = [this](const Call& call) {
    const auto uid = call.parameter("uid");
    if (uid) call.record.action = "release";
    control_.remove(call.name, uid, [&](const model::Partition& partition) {
      unchanged(call)(partition);
      // A release is recorded as the command's own end, and its keeper is not told of it.
      if (!uid || (call.caller.uid && call.caller.speaks_for(partition.account))) return;
      fail(Code::kForbidden, "only a process of the account {} may release {}; delete it with If-Match in place of uid",
           partition.account, partition.name);
    });
    call.record.partition_uid = uid.value_or("");
    audit_if_possible(call.record);
    return http::Response{kNoContent};
  };

  const auto launch = [this](const Call& call) {
    return reply(control_.launch_spec(call.name, [&](const auto& partition) { require_own_account(call, partition); }));
  };

  const auto enter = [this](const Call& call) {
    const pid_t pid = call.request.peer.pid;
    control_.enter(call.name, pid, [&](const model::Partition& partition) {
      require_own_account(call, partition);
      // The process that connected may have ended, and another account's may have its PID.
      if (owner_of(pid) != call.caller.uid) fail(Code::kRefused, "the daemon cannot see the calling process");
    });
    return http::Response{kNoContent};
  };

  const auto log = [this](const Call& call) {
    const auto from = call.integer("from");
    const auto tail = call.integer("tail");
    if (from.value_or(0) < 0 || tail.value_or(0) < 0) fail(Code::kInvalid, "from and tail cannot be negative");
    const auto lines = tail ? std::optional<unsigned>(std::min<std::int64_t>(*tail, UINT32_MAX)) : std::nullopt;
    return reply(
        control_.log(call.name, {from, lines}, [&](const auto& partition) { require_sight(call, partition); }));
  };

  const auto signal = [this](const Call& call) {
    const auto request = model::decode<model::SignalRequest>(call.request.body, kBody);
    // A partition's account can make any process look like a member, and the daemon may be root.
    const bool allowed = call.caller.uid == 0 || owner_of(request.process.pid) == call.caller.uid;
    control_.signal(call.name, request, [&](const model::Partition& partition) {
      require_own_account(call, partition);
      if (allowed) return;
      fail(Code::kNotFound, "{} has no process {} of your account that started at that time", call.name,
           request.process.pid);
    });
    call.record.detail = text("signal {} to process {}", request.signal, request.process.pid);
    audit_if_possible(call.record);
    return http::Response{kNoContent};
  };

  routes_.insert(routes_.end(), {{"GET", "/partitions", Access::kTenant, {}, list},
                                 {"POST", "/partitions", Access::kPeer, {"wait"}, create, "create"},
                                 {"GET", "/partitions/{name}", Access::kTenant, {}, get},
                                 {"PATCH", "/partitions/{name}", Access::kTenant, {}, resize, "resize"},
                                 {"DELETE", "/partitions/{name}", Access::kTenant, {"uid"}, remove, "delete"},
                                 {"POST", "/partitions/{name}/suspend", Access::kTenant, {}, suspend, "suspend"},
                                 {"POST", "/partitions/{name}/resume", Access::kTenant, {}, resume, "resume"},
                                 {"GET", "/partitions/{name}/launch", Access::kPeer, {}, launch},
                                 {"POST", "/partitions/{name}/enter", Access::kPeer, {}, enter},
                                 {"GET", "/partitions/{name}/log", Access::kTenant, {"from", "tail"}, log},
                                 {"POST", "/partitions/{name}/signal", Access::kPeer, {}, signal, "signal"}});
}

}  // namespace tranche::api
