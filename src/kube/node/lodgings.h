// The pods' partitions in the node's daemon. For any thread; every method may block.
#pragma once

#include <mutex>

#include "client/client.h"
#include "kube/plan/allotment.h"

namespace tranche::kube {

class Lodgings {
 public:
  explicit Lodgings(const client::Client& daemon) : daemon_(daemon) {}

  std::vector<Lodging> all() const;
  std::optional<Lodging> find(const std::string& name) const;

  // All or nothing, at the sizes that the pod's annotations give if they are valid. It waits that long for room, since
  // the scheduler gives away that of a pod which has not quite ended.
  void provide(const std::vector<Lodging>& wanted, const Json& pod, Duration patience);

  // Refuses one that no container could start in now.
  void require_ready(const Lodging& lodging) const;

  // These do nothing to a later partition of the same name. A release stops whatever still runs in it.
  void update(const Lodging& lodging, const model::Partition& wanted);
  void release(const Lodging& lodging) const;

  // While MPS is closed, nothing that needs it is provided. Closing fails while something has it.
  bool close_mps();
  void open_mps();

  // The kubelet starts it again, with the present settings.
  void end_daemon_if_idle();

 private:
  bool declare(const std::vector<Lodging>& wanted, const Json& pod, bool may_queue);  // false if it changed nothing

  const client::Client& daemon_;
  std::mutex changing_;
  bool mps_closed_ = false;
};

// The file of its CDI device.
std::string cdi_file_of(const Lodging& lodging);

}  // namespace tranche::kube
