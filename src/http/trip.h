// One request to an Origin, for a caller that waits for it.
#pragma once

#include "http/client.h"
#include "http/origin.h"

namespace tranche::http {

struct Trip {
  Head head;
  std::string body;     // what did not go to the sink
  std::string failure;  // why no whole response came; otherwise empty
  bool timed_out = false;
};

// Runs the origin's loop until the response has ended, or the server has said nothing for `patience`. A sink takes
// the body of a 200, and with one any other status is a refusal. Of a refusal's body, only the start is read.
Trip make_trip(Loop& loop, Origin& origin, const Request& request, Duration patience, const Sink& sink);

}  // namespace tranche::http
