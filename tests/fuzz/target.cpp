#include "target.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/environment.h"
#include "base/file.h"

namespace tranche::fuzz {
namespace {

// The sizes follow from the input, so that a finding repeats. Each piece is a copy, whose end the sanitizer guards.
Pieces cut(const std::string& input, std::size_t longest) {
  std::minstd_rand random(std::hash<std::string>()(input));
  Pieces pieces;
  for (std::size_t at = 0; at < input.size(); at += pieces.back().size())
    pieces.push_back(input.substr(at, 1 + random() % longest));
  return pieces;
}

struct OwnDirectory {
  OwnDirectory() { require(mkdtemp(path.data()) != nullptr, "a scratch directory can be made"); }
  ~OwnDirectory() { remove_tree(path); }

  std::string path = variable("TMPDIR").value_or("/tmp") + "/tranche-fuzz-XXXXXX";
};

}  // namespace

Targets all_targets() {
  Targets all;
  for (const auto some : {spelling_targets, document_targets, stream_targets, metrics_targets, host_targets,
                          guest_targets, report_targets,
#ifdef TRANCHE_FUZZ_NRI
                          nri_targets,
#endif
                          kube_targets}) {
    std::ranges::move(some(), std::back_inserter(all));
  }
  return all;
}

std::optional<std::string> run(const Target& target, const std::string& input) {
  try {
    target.check(input);
    return std::nullopt;
  } catch (const Error& error) {
    std::string message = error.what();
    const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7f; };
    if (message.empty() || std::ranges::any_of(message, is_control))
      throw Broken("a refusal is not one printable line: " + quote(message));
    if (error.code() == Code::kInternal) throw Broken("bad input is taken for a fault of the machine: " + message);
    return message;
  }
}

void require(bool holds, const char* invariant) {
  if (!holds) throw Broken(text("it does not hold that {}", invariant));
}

void require_same(const std::string& first, const std::string& second, const char* invariant) {
  if (first != second) throw Broken(text("it does not hold that {}:\n{}\n{}", invariant, first, second));
}

void require_same_in_any_pieces(const std::string& input, std::string (*read)(const Pieces& pieces)) {
  const auto account = [&](const Pieces& pieces) {
    try {
      return "read " + read(pieces);
    } catch (const Error&) {
      return std::string("refused");
    }
  };
  const std::string whole = account({input});
  for (const std::size_t longest : {1, 40})
    require_same(whole, account(cut(input, longest)), "a stream reads the same in any pieces");
  if (whole == "refused") read({input});
}

const std::string& scratch_directory() {
  static const OwnDirectory directory;
  return directory.path;
}

std::string file_with(std::string_view content, const std::string& name) {
  std::string path = scratch_directory() + "/" + name;
  // Some file systems flush a file that is cut to nothing and written again.
  const Fd file = open_file(path, O_WRONLY | O_CREAT, 0700);
  const auto size = static_cast<off_t>(content.size());
  require(write(file.get(), content.data(), content.size()) == size && ftruncate(file.get(), size) == 0,
          "a scratch file can be written");
  return path;
}

}  // namespace tranche::fuzz
