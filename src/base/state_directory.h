// Where one daemon keeps everything. The directory also selects the daemon.
#pragma once

#include <string>

namespace tranche {

inline constexpr const char* kStateVariable = "TRANCHE_STATE_DIR";

// Set to the state directory in the daemon and all that it starts, which tells them from a partition's processes even
// when they descend from one.
inline constexpr const char* kServiceVariable = "TRANCHE_SERVICE_OF";

inline constexpr const char* kSystemStateDirectory = "/var/lib/tranche";

// The daemon's, in the gateway's working directory, which is all of the state that the gateway's account can reach.
inline constexpr const char* kForwardingSocket = "api.sock";

class StateDirectory {
 public:
  // The one that TRANCHE_STATE_DIR names, or else the system daemon's if this account can reach one, or else its own.
  StateDirectory();

  // Creates it if need be, and refuses one that another account could tamper with.
  void prepare() const;

  bool is_the_systems() const { return root_ == kSystemStateDirectory; }
  // Whether it is that of a daemon of root's which serves other accounts, and this process is one of those.
  bool is_anothers() const;
  // Lets other accounts reach what is meant for them: the API's socket, and their own partitions.
  void open_to_accounts() const;

  const std::string& root() const { return root_; }
  std::string socket() const { return root_ + "/api.sock"; }
  std::string database() const { return root_ + "/state.db"; }
  std::string history() const { return root_ + "/history.db"; }
  std::string config() const { return root_ + "/config.yaml"; }
  std::string log() const { return root_ + "/daemon.log"; }
  std::string pid_file() const { return root_ + "/daemon.pid"; }
  std::string daemon_lock() const { return root_ + "/daemon.lock"; }
  std::string start_lock() const { return root_ + "/start.lock"; }
  std::string tenure() const { return root_ + "/tenure"; }
  std::string tenure_config() const { return root_ + "/tenure.yaml"; }
  std::string tenure_cards() const { return root_ + "/tenure.cards"; }
  std::string partitions() const { return root_ + "/partitions"; }
  std::string partition(const std::string& uid) const { return partitions() + "/" + uid; }
  std::string logs() const { return root_ + "/logs"; }
  std::string log_of(const std::string& uid) const { return logs() + "/" + uid; }
  std::string gateway() const { return root_ + "/gateway"; }
  std::string gateway_socket() const { return gateway() + "/gateway.sock"; }
  std::string gateway_reach() const { return gateway() + "/reach"; }  // the gateway's working directory
  std::string gateway_log() const { return root_ + "/gateway.log"; }
  std::string cgroups() const { return root_ + "/cgroups"; }
  std::string mig() const { return root_ + "/mig.json"; }
  std::string mps() const { return root_ + "/mps"; }
  std::string plugin_lock() const { return root_ + "/kube.lock"; }
  std::string plugin_checks() const { return root_ + "/kube-checks.json"; }
  std::string plugin_releases() const { return root_ + "/kube-releases"; }
  std::string simulation() const { return root_ + "/sim"; }

  // A directory of this account's whose path is short enough for other programs' sockets, and has nothing in it that
  // the loader takes for a separator: the root if that will do, and otherwise a stand-in under /tmp.
  std::string plain() const;
  void remove_stand_in() const;

 private:
  std::string stand_in() const;

  std::string root_;
};

// Whether the path survives in LD_PRELOAD and LD_LIBRARY_PATH.
inline bool loader_can_read(const std::string& path) { return path.find_first_of(" :;$") == std::string::npos; }

// A short name that stands for a path, the same in every process and release.
std::string digest(const std::string& path);

}  // namespace tranche
