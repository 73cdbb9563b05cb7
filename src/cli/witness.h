// Tells a signal that was sent to this process alone from one that was sent to its whole group, as by a terminal, a
// shell's `kill %1` or a batch system. The kernel does not say which, so a child in the same group is asked whether it
// got the signal too.
#pragma once

#include <sys/types.h>

#include "base/file.h"

namespace tranche::cli {

class Witness {
 public:
  // The signals in question must be blocked already. The child does not keep `private_fd` open.
  explicit Witness(int private_fd);
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness();

  bool saw(int signal) const;

 private:
  Fd line_;
  pid_t pid_ = 0;
};

}  // namespace tranche::cli
