// How an Error becomes an exit status.
#pragma once

#include "base/error.h"

namespace tranche::cli {

inline constexpr int kRefusal = 1;
inline constexpr int kBadUsage = 2;

// `run` and `exec` leave the lower statuses to their command.
inline constexpr int kLaunchFailed = 125;
inline constexpr int kNotExecutable = 126;
inline constexpr int kNoCommand = 127;

constexpr int exit_status(Code code, bool launches) {
  if (code == Code::kNoCommand) return kNoCommand;
  if (code == Code::kNotExecutable) return kNotExecutable;
  if (launches) return kLaunchFailed;
  return code == Code::kInvalid ? kBadUsage : kRefusal;
}

inline int exit_status(const std::exception& failure, bool launches) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  return exit_status(error != nullptr ? error->code() : Code::kInternal, launches);
}

}  // namespace tranche::cli
