#pragma once

#include <string>

#include "base/clock.h"
#include "http/message.h"

namespace tranche::http {

// One request over a Unix socket. Getting no whole response in time is an Error with Code::kUnavailable.
Response exchange(const std::string& socket_path, const Request& request, Duration patience);

}  // namespace tranche::http
