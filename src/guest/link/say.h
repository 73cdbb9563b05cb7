#pragma once

namespace tranche::guest {

// Writes "tranche: <message>" as one line to standard error, past stdio and without changing errno.
[[gnu::format(printf, 1, 2)]] void say(const char* format, ...);

}  // namespace tranche::guest
