// Each verb and role of the program. They return its exit status.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/state_directory.h"
#include "launch/installation.h"

namespace tranche::cli {

using Flag = std::optional<std::string>;

// What every verb is given.
struct Context {
  StateDirectory state;
  launch::Driver driver;
  std::vector<std::string> command;  // what followed "--"
};

struct RunFlags {
  Flag name, tenant, memory, memory_limit, compute, compute_limit, priority, trust, isolation, gpu, gpus, suspend_after;
  Flag profile, pool;
  bool wait = false;
};

struct AdviseFlags {
  RunFlags workload;
  Flag tenants;
};

struct MigFlags {
  Flag file, name;
  bool dry_run = false;
  bool release = false;
};

struct ApplyFlags {
  std::string file;
  bool dry_run = false;
};

struct ResizeFlags {
  std::string name;
  Flag memory, memory_limit, compute, compute_limit;
  std::map<std::string, Flag> fixed;  // the flags of `run` for what cannot change
};

struct ContainerFlags {
  std::string name;
  std::string output = "flags";
};

struct GetFlags {
  std::string kind;
  Flag name;
  std::string output = "table";
  bool watch = false;
};

struct TopFlags {
  Flag interval, sort;
  bool once = false;
};

struct LogsFlags {
  std::string name;
  Flag tail;
  bool follow = false;
};

struct AuditFlags {
  Flag output, after;
  bool verify = false;
  std::vector<std::string> anchors;
};

struct UsageFlags {
  Flag window, until, price;
  std::string by = "tenant";
  std::string output = "table";
};

struct TokenFlags {
  Flag tenant, account;
  bool admin = false;
  bool monitor = false;
  std::string id;
  std::string output = "table";
};

struct ServeFlags {
  Flag config, listen, tls_cert, tls_key;
  bool allow_plaintext = false;
  bool on_demand = false;     // standard error is a pipe to whoever waits for the daemon to be ready
  bool for_shutdown = false;  // it is wanted only to end what an earlier daemon left
};

int run(const Context& context, const RunFlags& flags);
int exec(const Context& context, const std::string& name);
int describe_container(const Context& context, const ContainerFlags& flags);
int apply(const Context& context, const ApplyFlags& flags);
int divide(const Context& context, const MigFlags& flags);
int advise(const Context& context, const AdviseFlags& flags, const Flag& output);
int erase(const Context& context, const std::string& object);
int resize(const Context& context, const ResizeFlags& flags);
int suspend(const Context& context, const std::string& name);
int resume(const Context& context, const std::string& name);
int get(const Context& context, const GetFlags& flags);
int top(const Context& context, const TopFlags& flags);
int logs(const Context& context, const LogsFlags& flags);
int audit(const Context& context, const AuditFlags& flags);
int usage(const Context& context, const UsageFlags& flags);
int create_token(const Context& context, const TokenFlags& flags);
int list_tokens(const Context& context, const TokenFlags& flags);
int revoke_token(const Context& context, const TokenFlags& flags);
int doctor(const Context& context);
int shutdown(const Context& context);
int complete(const Context& context);
int manual();
int shim_engine(const Context& context, const std::string& uid);
[[noreturn]] void run_as(const Context& context, const std::string& account);
[[noreturn]] void serve(const Context& context, const ServeFlags& flags);

}  // namespace tranche::cli
