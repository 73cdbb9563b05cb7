// `tranche-fuzz TARGET CORPUS [libFuzzer's flags]` fuzzes one target, and with files for CORPUS replays those. With no
// arguments it lists the targets.
#include <algorithm>
#include <cstdint>
#include <cstdio>

#include "base/file.h"
#include "target.h"

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*callback)(const std::uint8_t*, std::size_t));

namespace {

const tranche::fuzz::Target* chosen = nullptr;

// What it throws ends the process, which libFuzzer reports as a crash.
int try_input(const std::uint8_t* data, std::size_t size) {
  run(*chosen, std::string(reinterpret_cast<const char*>(data), size));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  using namespace tranche;
  static const fuzz::Targets targets = fuzz::all_targets();
  if (argc == 1) {
    for (const fuzz::Target& target : targets) std::puts(target.name.c_str());
    return 0;
  }
  const auto found = std::ranges::find(targets, argv[1], &fuzz::Target::name);
  if (found == targets.end() || argc < 3) {
    std::fputs("usage: tranche-fuzz TARGET CORPUS [flags]; with no arguments it lists the targets\n", stderr);
    return 2;
  }
  chosen = &*found;
  if (!read_file(argv[2])) {
    make_directory(argv[2]);
    for (std::size_t i = 0; i < chosen->seeds.size(); ++i)
      replace_file(text("{}/seed-{}", argv[2], i), chosen->seeds[i]);
  }
  argv[1] = argv[0];
  --argc;
  ++argv;
  return LLVMFuzzerRunDriver(&argc, &argv, try_input);
}
