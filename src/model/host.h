// What the daemon says about itself and its machine.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "model/names.h"

namespace tranche::model {

struct Host {
  std::string version;
  pid_t pid = 0;
  std::optional<std::string> simulate;  // the simulated model
};

struct Check {
  std::string name;
  Verdict verdict = Verdict::kOk;
  std::string detail;
};

}  // namespace tranche::model
