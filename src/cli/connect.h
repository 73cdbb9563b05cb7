#pragma once

#include "cli/verbs.h"
#include "client/client.h"

namespace tranche::cli {

enum class Purpose { kUse, kShutdown };

// A client of the state directory's daemon, which is started if there is none.
client::Client connect(const Context& context, Purpose purpose = Purpose::kUse);

// Whether some process is that daemon, even if it does not listen yet, or any more.
bool daemon_exists(const StateDirectory& state);
// A daemon writes its PID just before it listens, so one that is still starting has none.
std::optional<pid_t> daemon_pid(const StateDirectory& state);

}  // namespace tranche::cli
