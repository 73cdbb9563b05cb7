#pragma once

#include <cstdio>

#include "base/clock.h"
#include "base/text.h"

namespace tranche {

// One dated line on standard error, which for a background process is its log file.
inline void log_line(std::string_view message) { std::fputs(text("{} {}\n", timestamp(), message).c_str(), stderr); }

}  // namespace tranche
