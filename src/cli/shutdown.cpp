// tranche shutdown: ends the daemon and all that it started.
#include "base/error.h"
#include "cli/connect.h"
#include "control/tenure.h"

namespace tranche::cli {

int shutdown(const Context& context) {
  // A daemon that crashed may have left partitions and MPS running, and it takes a new one to end them.
  const auto driver = control::open_tenure(context.state);
  if (driver) {
    const client::Client client = connect({context.state, *driver});
    const auto daemon = find_process(client.host().value_or(model::Host{}).pid);
    try {
      client.shut_down();
    } catch (const Error&) {
      if (control::open_tenure(context.state)) throw;  // otherwise another shutdown finished first
    }
    if (daemon && !wait_until(30s, [&] { return !alive(daemon->id); })) {
      fail(Code::kUnavailable, "the daemon, process {}, has stopped all else but does not exit; see {}", daemon->id.pid,
           context.state.log());
    }
  }
  return 0;
}

}  // namespace tranche::cli
