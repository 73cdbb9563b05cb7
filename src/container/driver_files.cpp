#include "container/driver_files.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/spawn.h"
#include "launch/preflight.h"

namespace tranche::container {
namespace {

constexpr const char* kSmiProgram = "nvidia-smi";

// CUDA and NVML, what they load in turn, and the video codecs. Graphics is left out, because nothing caps it.
constexpr std::array kLibraryStems{"libcuda",
                                   "libcudadebugger",
                                   "libnvcuvid",
                                   "libnvidia-allocator",
                                   "libnvidia-cfg",
                                   "libnvidia-encode",
                                   "libnvidia-gpucomp",
                                   "libnvidia-ml",
                                   "libnvidia-nvvm",
                                   "libnvidia-nvvm70",
                                   "libnvidia-opticalflow",
                                   "libnvidia-pkcs11",
                                   "libnvidia-pkcs11-openssl3",
                                   "libnvidia-ptxjitcompiler",
                                   "libnvidia-tileiras"};

void add_files_in(const std::string& directory, std::vector<std::string>& paths) {
  for (const std::string& name : list_directory(directory)) paths.push_back(text("{}/{}", directory, name));
}

// The lines are "NAME (ABI) => PATH", in the loader's order of preference.
void add_cached_libraries(std::vector<std::string>& paths) {
  constexpr std::string_view kArrow = " => ";
  const std::string ldconfig = find_on_path("ldconfig").value_or("/sbin/ldconfig");
  if (!exists(ldconfig)) return;
  try {
    for (const std::string& line : split(capture({{absolute_path(ldconfig), "-p"}, {}}, "", 10s).output, "\n")) {
      const std::size_t arrow = line.find(kArrow);
      if (arrow != std::string::npos) paths.push_back(line.substr(arrow + kArrow.size()));
    }
  } catch (const Error& error) {
    log_line(text("cannot list the loader's libraries: {}", error.what()));
  }
}

// The first file of a name wins.
void add_resolved(const std::string& path, std::map<std::string, std::string>& files) {
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::canonical(path, error);
  if (!error) files.emplace(base_name(path), resolved);
}

}  // namespace

// A name with no version is for the linker, and may be one of the CUDA toolkit's stubs.
bool is_driver_library(const std::string& name) {
  const std::size_t suffix = name.find(".so.");
  return suffix != std::string::npos && std::ranges::count(kLibraryStems, name.substr(0, suffix)) > 0;
}

DriverFiles find_driver_files(const std::optional<std::string>& directory) {
  std::vector<std::string> candidates;
  if (directory) {
    add_files_in(*directory, candidates);
  } else {
    for (const std::string& entry : split(variable("LD_LIBRARY_PATH").value_or(""), ":;")) {
      add_files_in(entry, candidates);
    }
    add_cached_libraries(candidates);
  }

  DriverFiles files;
  for (const std::string& path : candidates) {
    // Drivers install 32-bit libraries under the same names.
    if (is_driver_library(base_name(path)) && launch::is_native_library(path)) add_resolved(path, files.libraries);
  }
  if (const auto cuda = files.libraries.find(kCudaLibrary); cuda != files.libraries.end()) {
    files.libraries.emplace("libcuda.so", cuda->second);  // programs that compile kernels as they run link with -lcuda
  }
  if (const auto smi = directory ? text("{}/{}", *directory, kSmiProgram) : find_on_path(kSmiProgram)) {
    add_resolved(*smi, files.programs);
  }
  return files;
}

}  // namespace tranche::container
