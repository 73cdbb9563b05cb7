// tranche-kube: the three containers of the Helm chart, and a check for those who move to it.
#include <csignal>
#include <cstdio>

#include "kube/launchers.h"
#include "kube/plugin.h"

namespace {

constexpr const char* kUsage =
    "usage: tranche-kube plugin|daemon|mps\n"
    "       tranche-kube check FILE [KEY]\n"
    "The first three are the containers of Tranche's Helm chart, which gives them their settings.\n"
    "check says what Tranche makes of a configuration of NVIDIA's device plugin, bare or in a ConfigMap.\n";

void check(const char* file, const char* key) {
  namespace kube = tranche::kube;
  const auto chosen = key != nullptr ? std::optional<std::string>(key) : std::nullopt;
  std::fputs(describe(kube::parse_nvidia_config(kube::required_file(file), file, chosen)).c_str(), stdout);
}

[[noreturn]] void run_plugin() {
  sigset_t ending;  // before any thread starts
  sigemptyset(&ending);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&ending, signal);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  // Never destroyed, since its threads last as long as the process.
  static auto* const plugin = new tranche::kube::Plugin;
  plugin->run(ending);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only running out of memory can escape
int main(int argc, char** argv) {
  const std::string_view role = argc == 2 ? argv[1] : "";
  std::signal(SIGPIPE, SIG_IGN);
  try {
    if (role == "plugin") run_plugin();
    if (role == "daemon") tranche::kube::become_daemon();
    if (role == "mps") tranche::kube::become_nursery();
    if ((argc == 3 || argc == 4) && std::string_view(argv[1]) == "check") {
      check(argv[2], argv[3]);
      return 0;
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tranche-kube: %s\n", error.what());
    std::_Exit(1);
  }
  const bool asked = role == "--help" || role == "-h";
  std::fputs(kUsage, asked ? stdout : stderr);
  return asked ? 0 : 2;
}
