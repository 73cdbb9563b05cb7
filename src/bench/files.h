// The files that a user names for a run's results.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tranche::bench {

// Refuses now what could not be written after the run, or would overwrite an input or another output.
void check_outputs(const std::vector<std::string>& outputs, std::vector<std::string> inputs);

void write_output(const std::string& path, std::string_view content);

}  // namespace tranche::bench
