// The few lines by which a later daemon finds a process. One that ran without them could be neither used nor ended.
#pragma once

#include <string>

namespace tranche {

// Replaces the file. On a full disk it writes over the old one, whose block is there, and blanks the rest with
// newlines.
void write_process_file(const std::string& path, std::string lines);

}  // namespace tranche
