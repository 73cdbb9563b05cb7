// A parser, and what must hold of it whatever it is given.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tranche::fuzz {

struct Target {
  std::string name;
  void (*check)(const std::string& input);  // an Error that it lets through is the parser's refusal
  std::vector<std::string> seeds;           // that the parser accepts
};
using Targets = std::vector<Target>;

Targets spelling_targets();
Targets document_targets();
Targets stream_targets();
Targets metrics_targets();
Targets host_targets();
Targets guest_targets();
Targets report_targets();
Targets kube_targets();
Targets nri_targets();  // only where tranche-kube is built
Targets all_targets();

// Returns the refusal, or nothing. Any other exception is a finding, as is a refusal that could upset a terminal.
std::optional<std::string> run(const Target& target, const std::string& input);

struct Broken : std::logic_error {
  using std::logic_error::logic_error;
};

void require(bool holds, const char* invariant);
void require_same(const std::string& first, const std::string& second, const char* invariant);

// For a step that may not refuse, such as reading what the project has written itself.
template <typename Step>
auto surely(Step step) {
  try {
    return step();
  } catch (const Error& error) {
    throw Broken(text("refused where it may not be: {}", error.what()));
  }
}

// Calls `read` with the input whole, byte by byte and in uneven pieces. It must give the same account of each, or
// refuse each.
using Pieces = std::vector<std::string>;
void require_same_in_any_pieces(const std::string& input, std::string (*read)(const Pieces& pieces));

// A directory of this process's own, and a file in it that now has that content.
const std::string& scratch_directory();
std::string file_with(std::string_view content, const std::string& name = "input");

}  // namespace tranche::fuzz
