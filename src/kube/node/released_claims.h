// The claims that the sweep has released a partition of. A kubelet that still has one as prepared gives it to the next
// pod without a call, so they are kept until restored, and in a file for the plugin's successor.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/clock.h"

namespace tranche::kube {

class ReleasedClaims {
 public:
  struct Release {
    std::string space;
    std::string claim;
    std::string partition_uid;  // empty if an earlier plugin released it
    Clock::time_point at = Clock::now();
  };

  explicit ReleasedClaims(std::string path);

  // A file that cannot be written is logged, and does not keep a partition from being released.
  void add(const Release& release);
  void forget_if(const std::function<bool(const Release&)>& is_settled);

 private:
  void save() const;

  const std::string path_;
  std::map<std::string, Release> releases_;  // by their line in the file: NAMESPACE/NAME
};

}  // namespace tranche::kube
