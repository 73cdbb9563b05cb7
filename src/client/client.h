// The control API, typed. What the daemon refuses is thrown here as the same Error.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/advice.h"
#include "model/audit.h"
#include "model/event.h"
#include "model/history.h"
#include "model/host.h"
#include "model/launch_spec.h"
#include "model/manifests.h"
#include "model/partition.h"
#include "model/token.h"
#include "model/traffic.h"
#include "model/usage.h"

namespace tranche::client {

inline constexpr Duration kUsualPatience = 2min;

// A place in the stream of events, and what is done with them.
struct Watch {
  std::optional<std::string> partition;
  std::uint64_t after_id = 0;
  std::function<void()> on_open;
  std::function<void(const model::Event&, const std::string& json)> on_event;
  std::function<void(const std::string& message)> on_gap;
};

class Client {
 public:
  explicit Client(std::string socket_path) : socket_path_(std::move(socket_path)) {}

  // Nothing if no daemon answers.
  std::optional<model::Host> host() const;

  // All of them, or those that `name` picks.
  using Name = std::optional<std::string>;
  std::vector<model::GpuReport> gpus(const Name& selector) const;
  std::vector<model::GpuReport> gpus_without_activity() const;  // which takes time to measure
  std::vector<model::Partition> partitions(const Name& name) const;
  std::vector<model::Tenant> tenants(const Name& name) const;
  std::vector<std::string> names(const std::string& kind, Duration patience) const;  // "partitions" or "tenants"
  std::vector<model::Event> events(const Name& partition, std::uint64_t after_id = 0,
                                   Duration patience = kUsualPatience) const;
  // Moves `watch` on, until the stream breaks off, which is an Error with Code::kUnavailable, or is refused.
  [[noreturn]] void follow(Watch& watch) const;

  std::vector<model::Traffic> traffic(const Name& model_name) const;
  model::History history(const model::HistoryQuery& query) const;  // one page
  model::UsageReport usage(const model::UsageQuery& query) const;

  model::LogPage log(const std::string& partition, const model::LogQuery& query) const;
  std::string config() const;  // as JSON

  // The next records, from the first if there is no `after`.
  model::AuditPage audit(std::optional<std::int64_t> after) const;

  model::Applied apply(const model::Manifests& manifests, bool dry_run) const;
  void remove_partition(const std::string& name) const;
  void remove_tenant(const std::string& name) const;

  // With `wait`, one that has no room yet is Pending.
  model::Partition create(const model::Partition& partition, bool wait) const;
  model::Partition resize(const std::string& partition, const model::PartitionPatch& patch) const;
  model::Partition suspend(const std::string& partition) const;
  model::Partition resume(const std::string& partition) const;
  model::LaunchSpec launch_spec(const std::string& partition) const;
  void enter(const std::string& partition, Duration patience) const;  // the calling process
  void signal(const std::string& partition, const model::SignalRequest& request, Duration patience) const;
  void release(const model::Partition& partition) const;

  model::TierAdvice advise(const model::Partition& partition, unsigned tenants) const;
  model::MigOutcomes declare_layouts(const std::vector<model::MigLayout>& layouts, bool dry_run) const;
  void release_layouts() const;

  std::vector<model::Token> tokens() const;
  model::Token create_token(const model::TokenSpec& spec) const;
  void revoke_token(const std::string& id) const;

  std::vector<model::Check> run_checks() const;
  void shut_down() const;

 private:
  std::string call(const char* method, const std::string& path, const std::string& body = {},
                   Duration patience = kUsualPatience, const std::function<void(std::string_view)>& sink = {}) const;
  // For a route that names no object, and so is not found only if the daemon is too old to have it.
  std::string call_newer(const char* method, const std::string& path, const std::string& body = {}) const;

  model::Partition move(const std::string& partition, const char* verb) const;

  std::string socket_path_;
};

}  // namespace tranche::client
