#pragma once

#include "cli/verbs.h"
#include "client/client.h"

namespace tranche::cli {

// A client of the state directory's daemon, which is started if there is none.
client::Client connect(const Context& context);

// Whether some process is that daemon, even if it does not listen yet, or any more.
bool daemon_exists(const StateDirectory& state);

}  // namespace tranche::cli
