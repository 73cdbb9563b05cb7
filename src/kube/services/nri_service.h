// The runtime's NRI plugin, which gives a container the fraction that its pod's annotations name.
#pragma once

#include "base/guarded.h"
#include "kube/node/context.h"
#include "kube/plan/fractions.h"

namespace tranche::kube {

// Once synced, it must last as long as the process.
class NriService {
 public:
  explicit NriService(Context& context) : context_(context) {}

  // Connects, again whenever the runtime restarts, and says how that stands.
  model::Check sync();

 private:
  void connect();
  std::string answer(const std::string& method, const std::string& request);
  std::string take_census(const std::string& request);
  std::string create_container(const std::string& request);
  Lodging provide(const Json& pod, const std::string& container);

  Context& context_;
  bool started_ = false;
  Guarded<std::string> trouble_{"it is connecting"};  // empty while the runtime asks it about containers
  Census census_;                                     // of the present connection, and for its thread
  Worker provider_{"fractions"};
  Worker stopper_{"strays"};
};

}  // namespace tranche::kube
