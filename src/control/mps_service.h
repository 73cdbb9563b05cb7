// One MPS control daemon, which is Tranche's alone. It runs under a shim, so a new daemon finds it as the
// last one left it.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/file.h"
#include "control/machine.h"
#include "control/mps_pools.h"
#include "device/mps_control.h"
#include "launch/shim.h"
#include "model/config.h"
#include "model/partition.h"

namespace tranche::control {

// For any thread. All but running(), reachable(), is_at_rest(), pipes(), environment_of() and faulted() may block.
class MpsService {
 public:
  // `visible` are the UUIDs of the devices that it serves, or none for all. With `pools` it is of MPS v3.
  MpsService(const Machine& machine, uid_t account, device::MpsUsers users, std::string scope,
             std::vector<std::string> visible, std::optional<CardPools> pools);

  const std::string& scope() const { return scope_; }

  bool running() const { return shim_.child() && (!pools_ || exists(listing_)); }
  bool reachable() const { return running() && exists(pipes_); }  // cleaners of /var/tmp delete them
  bool is_at_rest() const { return !exists(pipes_) && !shim_.child(); }
  Environment environment_of(const std::string& pool) const;  // empty until it has been set up
  bool has_v3() const;
  const std::string& pipes() const { return pipes_; }

  // Starts it unless it runs, and returns why MPS does not work, or nothing if it does.
  std::string ensure();

  // The same, but one that runs already is tried with a client too.
  std::string check();

  void detach(const std::vector<pid_t>& clients) const;

  // Asks whether a server has faulted, and returns its clients if so. One that has none left is ended, and replaced by
  // the next ensure().
  std::vector<pid_t> find_fault();
  bool faulted() const { return faulted_; }

  // So that it holds its devices no longer. The next ensure() starts it again.
  void rest();
  // For good.
  void stop();

 private:
  Command command(std::vector<std::string> arguments) const;
  Command controller() const;
  device::MpsControl control() const { return device::MpsControl(controller()); }
  device::MpsV3 v3() const { return device::MpsV3(controller()); }
  void empty_pipes() const;
  void prepare_directories() const;
  void start() const;
  void start_with_pools(const CardPools& card) const;
  void try_a_client() const;
  void quit() const;
  void wind_up() const;
  void end_services() const;

  const Machine& machine_;
  const uid_t account_;
  const device::MpsUsers users_;
  const std::string scope_;
  const std::vector<std::string> visible_;
  const std::optional<CardPools> pools_;
  launch::Shim shim_;
  std::string pipes_;
  std::string logs_;
  std::string listing_;  // a file of the pools' environments, which is there once they are set up
  std::atomic<bool> faulted_ = false;
  std::mutex mutex_;
  std::string obstacle_;
  Clock::time_point next_attempt_;
};

// One MPS server serves one account, unless the operator has chosen multi-user mode. It also keeps every device that it
// sees from being changed, so each MIG instance and each card that is handed over or has pools is a *scope* with
// daemons of its own. The other cards together are the scope "". For any thread.
class MpsServices {
 public:
  // Also finds those that an earlier daemon left. It refuses pools that the cards or the driver cannot have.
  MpsServices(const Machine& machine, const model::Config& config);

  MpsService& of(uid_t account, const std::string& scope = "");
  std::string scope_of(const model::PartitionStatus& status) const;
  static std::string scope_of_pools(const std::string& uuid);
  bool has_v3() { return of(machine_.account().uid).has_v3(); }  // it blocks
  bool has_common_cards() const { return !common_ || !common_->empty(); }
  std::vector<MpsService*> all();

 private:
  const Machine& machine_;
  const device::MpsUsers users_;
  std::optional<std::vector<std::string>> common_;  // the UUIDs in the scope "", unless it has all cards
  std::map<std::string, CardPools> pools_;          // by the card's UUID
  std::mutex mutex_;
  std::map<std::pair<uid_t, std::string>, MpsService> services_;
};

}  // namespace tranche::control
