#include "launch/installation.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "wire/directory.h"

namespace tranche::launch {
namespace {

constexpr const char* kGuestLibraryName = "libtranche.so";

std::string library_directory() { return absolute_path(own_program() + "/../../lib"); }

// The loader has no way to escape its separators, so a path with one in it is reached through a link.
std::string for_loader(const std::string& path, const StateDirectory& state, const char* link_name) {
  if (loader_can_read(path)) return path;
  const std::string links = state.plain() + "/links", directory = text("{}/{}", links, digest(path));
  make_directory(directory);
  // A daemon hands its links on to the services that it starts as other accounts.
  for (const std::string& each : {links, directory}) set_mode(each, 0711);
  std::string link = text("{}/{}", directory, link_name);
  if (symlink(path.c_str(), link.c_str()) != 0 && errno != EEXIST) fail_errno("create", link);
  return link;
}

void drop_guest_preload(Environment& environment) {
  const auto preload = environment.find("LD_PRELOAD");
  if (preload == environment.end()) return;
  const std::string guest = guest_library();
  std::vector<std::string> libraries = split(preload->second, ": ");
  const auto ours = [&](const std::string& path) { return path == guest || base_name(path) == kGuestLibraryName; };
  if (std::erase_if(libraries, ours) > 0) preload->second = join(libraries, ":");
  if (libraries.empty()) environment.erase(preload);
}

}  // namespace

std::string guest_library() {
  return absolute_path(variable(kGuestLibraryVariable).value_or(library_directory() + "/" + kGuestLibraryName));
}

std::optional<std::string> Driver::directory() const {
  if (!simulate) return std::nullopt;
  std::string path = library_directory() + "/tranche-sim";
  if (!exists(path)) fail(Code::kUnavailable, "the simulated GPU is missing from {}; build it with make", path);
  return path;
}

void Driver::prepare(const StateDirectory& state) const {
  if (!simulate || geteuid() != 0 || exists(state.simulation())) return;
  make_directory(state.simulation());
  set_mode(state.simulation(), 0777);
}

Environment Driver::variables(const StateDirectory& state) const {
  if (!simulate) return {};
  return {{kSimulateVariable, *simulate}, {"TRANCHE_SIM_DIR", state.simulation()}};
}

Environment service_environment(const StateDirectory& state, const Driver& driver) {
  Environment environment = current_environment();
  drop_guest_preload(environment);
  std::erase_if(environment, [](const auto& entry) {
    return entry.first.starts_with("CUDA_MPS_") || entry.first == "CUDA_VISIBLE_DEVICES" ||
           entry.first == wire::kDirectoryVariable || entry.first == kGuestLibraryVariable;
  });
  environment[kStateVariable] = environment[kServiceVariable] = state.root();
  for (const auto& [name, value] : driver.variables(state)) environment[name] = value;
  if (const auto directory = driver.directory()) prepend_library_path(environment, *directory, state);
  return environment;
}

Environment public_part(Environment environment) {
  constexpr std::string_view kPublic[] = {"PATH", "LD_LIBRARY_PATH", "LANG", "TZ", kStateVariable, kServiceVariable};
  std::erase_if(environment, [&](const auto& entry) {
    return std::ranges::count(kPublic, entry.first) == 0 && !entry.first.starts_with("TRANCHE_SIM") &&
           !entry.first.starts_with("CUDA_MPS_");
  });
  return environment;
}

void prepend_library_path(Environment& environment, const std::string& directory, const StateDirectory& state) {
  const std::string first = for_loader(directory, state, "lib");
  std::string& path = environment["LD_LIBRARY_PATH"];
  if (!(path + ":").starts_with(first + ":")) path = path.empty() ? first : first + ":" + path;
}

void append_preload(Environment& environment, const std::string& library, const StateDirectory& state) {
  drop_guest_preload(environment);
  std::string& preload = environment["LD_PRELOAD"];
  preload += (preload.empty() ? "" : ":") + for_loader(library, state, kGuestLibraryName);
}

}  // namespace tranche::launch
