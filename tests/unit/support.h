#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "model/partition.h"

namespace tranche {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

inline constexpr model::SmLayout kH100{.sms = 132, .group_size = 8, .groups = 15, .leftover = 12};

// The message of the Error that `action` throws.
template <typename Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was refused";
}

class Scratch {
 public:
  Scratch() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { remove_tree(path_); }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_ = "/tmp/tranche-unit-XXXXXX";
};

inline model::Partition partition_of(std::uint64_t bytes) {
  return {.name = "job", .spec = {.memory_request = bytes, .memory_limit = bytes}};
}

}  // namespace tranche
