#pragma once

#include <cstdint>
#include <string>

#include "model/names.h"

namespace tranche::model {

struct Event {
  std::uint64_t id = 0;  // rises with time
  std::string time;
  Severity severity = Severity::kNormal;
  std::string reason;     // one word, for programs
  std::string partition;  // empty, like the next two, for an event of the whole host
  std::string partition_uid;
  std::string tenant;
  std::string message;
};

}  // namespace tranche::model
