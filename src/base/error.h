// The one way in which host code fails: it throws an Error, whose message names the thing, the cause and the way out.
// http/status.h maps its code to an HTTP status, and cli/exit_status.h to an exit status.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "base/text.h"

namespace tranche {

enum class Code {
  kInvalid,        // the request is wrong in itself
  kUnknownCaller,  // its token is missing, wrong or revoked
  kForbidden,      // the caller may not ask
  kNotFound,       // it names something that does not exist
  kRefused,        // it is well formed, but cannot be granted here and now
  kStale,          // the object has changed since the caller read it
  kUnavailable,    // something that Tranche depends on does not answer
  kInternal,       // a system call or the database failed
  kNoCommand,      // the program to run does not exist
  kNotExecutable,  // it exists, and cannot be run
};

class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

template <typename... Args>
[[noreturn]] void fail(Code code, fmt::format_string<Args...> pattern, Args&&... args) {
  throw Error(code, text(pattern, std::forward<Args>(args)...));
}

inline bool lacks_descriptors(int number = errno) { return number == EMFILE || number == ENFILE; }

inline std::string errno_text(int number = errno) { return std::generic_category().message(number); }

// For the system call that has just failed: "cannot <action> <thing>: <cause>".
[[noreturn]] inline void fail_errno(std::string_view action, std::string_view thing) {
  const std::string cause = errno_text();
  fail(Code::kInternal, "cannot {} {}: {}", action, thing, cause);
}

}  // namespace tranche
