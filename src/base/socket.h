// Unix sockets at paths of any length.
#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace tranche {

// Replaces whatever is at `path`. `type` is as in socket(2).
Fd bind_socket(const std::string& path, int type);

// A stream socket that every account may connect to from the moment that it is there.
Fd bind_open_socket(const std::string& path);

// Whether to wait for a listener whose backlog is full.
enum class Patience { kEndless, kNone };

// An empty Fd if nobody listens there.
Fd connect_socket(const std::string& path, Patience patience = Patience::kEndless);

// On a socket that blocks. A peer that has gone raises no SIGPIPE. If it fails, errno says why.
bool send_all(const Fd& socket, std::string_view bytes);

}  // namespace tranche
