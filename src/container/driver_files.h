// The user-space half of the NVIDIA driver. It must match the host's kernel module, so no image can bring its own.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace tranche::container {

inline constexpr const char* kCudaLibrary = "libcuda.so.1";

// Each maps the name that a file is asked for by to its path on the host, with links resolved.
struct DriverFiles {
  std::map<std::string, std::string> libraries;
  std::map<std::string, std::string> programs;
};

// Whether a file of that name is one of the libraries that a container gets.
bool is_driver_library(const std::string& name);

// Those in `directory` if there is one, and otherwise those that this process's loader and PATH would find. Whatever is
// not installed is left out. This may run ldconfig, so keep the result.
DriverFiles find_driver_files(const std::optional<std::string>& directory);

}  // namespace tranche::container
