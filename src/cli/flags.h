#pragma once

#include "base/error.h"
#include "cli/verbs.h"

namespace tranche::cli {

// Sets `value` if the flag was given. An error names the flag.
template <typename Value, typename Parser>
void read_flag(const char* name, const Flag& flag, Value& value, Parser parser) {
  try {
    if (flag) value = parser(*flag);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name, error.what());
  }
}

}  // namespace tranche::cli
